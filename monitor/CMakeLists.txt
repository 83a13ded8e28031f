find_package(nlohmann_json REQUIRED)
# Only the remote unwinder is linked. pkg-config would add libunwind.so, whose _Unwind_* functions
# would then take the monitor's own C++ exceptions away from libgcc.
find_library(UNWIND unwind-x86_64 REQUIRED)

# Each folder can include only those before it. docs/architecture.md says what each is for.
bastion_layer(sys metadata_elf)
bastion_layer(stack monitor_sys metadata_graph ${ZYDIS} ${UNWIND})
bastion_layer(contexts monitor_stack)
bastion_layer(config monitor_sys metadata_syscalls)
bastion_layer(seccomp monitor_stack)
bastion_layer(report monitor_contexts nlohmann_json::nlohmann_json)
bastion_layer(process monitor_config monitor_seccomp monitor_report)
bastion_layer(fast_path monitor_process)
bastion_layer(rules monitor_process metadata_rules)
bastion_layer(trace monitor_fast_path monitor_rules)
bastion_layer(channel metadata_base)
bastion_layer(control monitor_trace monitor_channel)
bastion_layer(ctl monitor_channel nlohmann_json::nlohmann_json)
# libstdc++ 12's stable_sort uses a function that it has deprecated itself.
target_compile_options(monitor_trace PRIVATE -Wno-deprecated-declarations)

add_executable(bastion-monitor main.cpp)
target_link_libraries(bastion-monitor PRIVATE monitor_control)
# Loading the C++ library and binding its symbols would be a tenth of what a launch costs. For the
# same reason fmt and toml++, whose shared libraries need it, are compiled from their headers.
target_link_options(bastion-monitor PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,now)
# The functions that every stop runs are marked [[gnu::hot]], and this puts them side by side. A
# server drives them out of the TLB between two stops, so each further page costs time.
target_link_options(bastion-monitor PRIVATE LINKER:--gc-sections,-z,keep-text-section-prefix)
add_executable(bastion-ctl ctl_main.cpp)
target_link_libraries(bastion-ctl PRIVATE monitor_ctl)

# These spend their build time in header-only libraries, and serve only bastion-ctl.
if(BASTION_JOIN)
  set_source_files_properties(control/status.cpp ctl/status_formats.cpp ctl_main.cpp
                              PROPERTIES COMPILE_OPTIONS -O0)
endif()

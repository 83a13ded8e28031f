add_executable(bastion-policy json_output.cpp main.cpp sites.cpp statistics.cpp text_output.cpp)
target_link_libraries(bastion-policy PRIVATE bastion_metadata)
# These two are nearly all library templates, and their speed does not matter.
set_source_files_properties(json_output.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O0)

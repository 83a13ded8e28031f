find_program(FLATC flatc REQUIRED)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET GLOBAL libseccomp)

# Each schema NAME.fbs becomes "generated/NAME_generated.h".
set(schemas source_facts)
set(generated_root ${CMAKE_CURRENT_BINARY_DIR}/include)
list(TRANSFORM schemas APPEND .fbs OUTPUT_VARIABLE schema_files)
list(TRANSFORM schemas REPLACE "(.+)" "${generated_root}/generated/\\1_generated.h"
     OUTPUT_VARIABLE schema_headers)
add_custom_command(
  OUTPUT ${schema_headers}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api
          -o ${generated_root}/generated ${schema_files}
  DEPENDS ${schema_files}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

# What the plugins share with the rest: the call table and the schemas.
add_library(bastion_tables STATIC syscall_table.cpp doors.cpp ${schema_headers})
target_include_directories(bastion_tables SYSTEM PUBLIC ${generated_root})

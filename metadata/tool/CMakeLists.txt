add_executable(bastion-policy
  commands.cpp derivation.cpp export.cpp json_output.cpp main.cpp permissions.cpp rule_template.cpp
  sites.cpp statistics.cpp text_output.cpp wrapping.cpp)
target_link_libraries(bastion-policy PRIVATE bastion_operator)
# The analysis, which takes the time, is in the library.
target_compile_options(bastion-policy PRIVATE -O0)

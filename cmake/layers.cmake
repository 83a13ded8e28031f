# A layer is a folder that is built as a static library, and that can include only the layers it
# names and those beneath them. So the build itself keeps the folders free of cycles.
#
# Headers are included by their path from the project's root, but the root is not on a layer's
# include path. In its place is a private folder with one link to the layer's own sources.

# Lets a target, and those that link it, include the headers of a folder.
function(bastion_offer_headers target scope folder)
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
  set(view ${PROJECT_BINARY_DIR}/layers/${target})
  cmake_path(GET path PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${folder} ${view}/${path} SYMBOLIC)
  target_include_directories(${target} ${scope} ${view})
endfunction()

# bastion_layer(FOLDER LIBRARY...) in monitor/CMakeLists.txt makes the target monitor_FOLDER, and
# likewise elsewhere. A layer that it names must have been declared before it.
function(bastion_layer folder)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME component)
  set(target ${component}_${folder})
  foreach(library IN LISTS ARGN)
    if(library MATCHES "^(metadata|monitor)_" AND NOT TARGET ${library})
      message(FATAL_ERROR "${target} cannot use ${library}, which does not lie beneath it")
    endif()
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${target} STATIC ${sources})
  set_property(TARGET ${target} PROPERTY INCLUDE_DIRECTORIES "")
  bastion_offer_headers(${target} PUBLIC ${folder})
  target_compile_options(${target} PRIVATE -ffunction-sections) # So that a link can drop or move one.
  target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()

# The CMakeLists.txt of a generated interface package. PACKAGE is passed on the command line.
cmake_minimum_required(VERSION 3.20)
project(${PACKAGE})

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)
find_package(geometry_msgs REQUIRED)

# The wheels' targets name include folders that the wheels do not ship, which CMake refuses.
function(forget_missing_includes target)
  get_property(named TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  foreach(folder IN LISTS named)
    if(NOT IS_DIRECTORY "${folder}")
      list(REMOVE_ITEM named "${folder}")
    endif()
  endforeach()
  set_property(TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${named})
endfunction()

get_property(wheel_targets DIRECTORY PROPERTY IMPORTED_TARGETS)
foreach(target IN LISTS wheel_targets)
  forget_missing_includes(${target})
endforeach()

file(GLOB definitions RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${definitions} DEPENDENCIES std_msgs geometry_msgs)
ament_package()

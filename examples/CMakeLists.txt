cmake_minimum_required(VERSION 3.13)
project(tern_examples C)

find_package(ucx 1.22 REQUIRED)

foreach(name tag rma server)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} ucx::ucp)
endforeach()

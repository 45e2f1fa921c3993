# A project outside the tree, which takes libdoc from an installation or from a git URL.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(DOCD_URL)
  include(FetchContent)
  FetchContent_Declare(docd GIT_REPOSITORY ${DOCD_URL} GIT_TAG main)
  FetchContent_MakeAvailable(docd)
else()
  find_package(doc 0.1 REQUIRED)
endif()

add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE doc::doc)

cmake_minimum_required(VERSION 3.22)
project(example C)

set(KEY_HEADER "" CACHE FILEPATH "What docctl keygen wrote for a device named sensor")
if(NOT EXISTS "${KEY_HEADER}")
  message(FATAL_ERROR "Set KEY_HEADER to the device's key as a C header")
endif()
configure_file(${KEY_HEADER} key.h COPYONLY)

add_subdirectory(../.. docd)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv32")
  set(chip virt)
else()
  set(core chips/cortex_m.c)
  set(chip lm3s6965evb)
  if(CMAKE_C_FLAGS MATCHES "cortex-m0")
    set(chip microbit)
  endif()
endif()

add_executable(example.elf main.c board.c console.c slip.c chips/${chip}.c ${core})
target_compile_definitions(example.elf PRIVATE $<$<BOOL:${DOC_WITH_EDHOC}>:WITH_EDHOC>)
target_include_directories(example.elf PRIVATE . ${PROJECT_BINARY_DIR})
target_compile_options(example.elf PRIVATE -Wall -Wextra -Wconversion)
target_link_options(example.elf PRIVATE -nostartfiles -T${PROJECT_SOURCE_DIR}/chips/${chip}.ld
                    -T${PROJECT_SOURCE_DIR}/board.ld)
target_link_libraries(example.elf PRIVATE doc::doc)

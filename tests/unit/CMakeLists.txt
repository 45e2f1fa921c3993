find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka json-c)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA)
target_compile_definitions(test_support PRIVATE SHARED_DIR="${PROJECT_SOURCE_DIR}/../shared")

# Each test_NAME.c is one cmocka program.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} daemon test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# The plugin runs inside other programs, so it takes its few core files as sources and links libc
# alone. nodelete: a thread may exit, and run our destructor, after libc has dropped the module.
file(GLOB sources CONFIGURE_DEPENDS *.c ../src/host/*.c)
add_library(nss_doc SHARED ${sources} ../src/hash/siphash.c ../src/wire/wire.c)
target_include_directories(nss_doc PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(nss_doc PRIVATE _FILE_OFFSET_BITS=64 _TIME_BITS=64)
target_compile_options(nss_doc PRIVATE -fno-semantic-interposition)
target_link_options(nss_doc PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,nodelete LINKER:-z,now)
if(NOT DOCD_SANITIZE)
  target_link_options(nss_doc PRIVATE LINKER:-z,defs)
endif()
set_target_properties(nss_doc PROPERTIES SOVERSION 2
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

install(TARGETS nss_doc LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} NAMELINK_SKIP)

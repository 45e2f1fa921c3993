find_package(PkgConfig REQUIRED)
find_package(OpenSSL 3.0 REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET libcares libcbor libsystemd json-c)
# Only its header: net/http2.c loads the library when https:// is used.
pkg_check_modules(HTTP2 REQUIRED libnghttp2)

# Built by Autotools, libcoap installs a pkg-config file; built by CMake, a package of that kind.
pkg_check_modules(COAP IMPORTED_TARGET libcoap-3-openssl)
set(coap PkgConfig::COAP)
if(NOT COAP_FOUND)
  find_package(libcoap 4.3 CONFIG REQUIRED)
  set(coap libcoap::coap-3)
endif()

# Everything but the two main programs, which share it with the unit tests.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/daemon/(main\\.c|net/quic/module/.*)$")
add_library(daemon STATIC ${sources})
target_include_directories(daemon SYSTEM PUBLIC ${HTTP2_INCLUDE_DIRS})
target_link_libraries(daemon PUBLIC doc ${coap} PkgConfig::DEPS OpenSSL::SSL Threads::Threads)

file(RELATIVE_PATH from_sbin ${CMAKE_INSTALL_FULL_SBINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE net/quic/load.c PROPERTY COMPILE_DEFINITIONS
             DOCD_LIBDIR="${CMAKE_INSTALL_FULL_LIBDIR}" DOCD_SBIN_TO_LIBDIR="${from_sbin}"
             DOCD_BIN_TO_LIBDIR="${from_bin}")
target_link_libraries(daemon PUBLIC ${CMAKE_DL_LIBS})
add_subdirectory(net/quic)

add_executable(docd main.c)
target_link_libraries(docd PRIVATE daemon)
install(TARGETS docd RUNTIME DESTINATION ${CMAKE_INSTALL_SBINDIR})

# docd reads /etc/docd whatever the prefix. Only a system install puts a file there, and only once.
set(example ${PROJECT_SOURCE_DIR}/packaging/docd.conf)
install(FILES ${example} DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
if(CMAKE_INSTALL_FULL_SYSCONFDIR STREQUAL "/etc")
  install(CODE "if(NOT EXISTS \"\$ENV{DESTDIR}/etc/docd/docd.conf\")
                  file(INSTALL \"${example}\" DESTINATION /etc/docd)
                endif()")
endif()

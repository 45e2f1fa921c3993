# Installs libdoc for find_package(doc) and pkg-config, as the component "libdoc".
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/doc)
install(TARGETS libdoc EXPORT doc-targets COMPONENT libdoc)
install(EXPORT doc-targets NAMESPACE doc:: DESTINATION ${package_dir} COMPONENT libdoc)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/doc TYPE INCLUDE COMPONENT libdoc)

configure_file(${CMAKE_CURRENT_LIST_DIR}/doc-config.cmake.in doc-config.cmake @ONLY)
write_basic_package_version_file(doc-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/doc-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/doc-config-version.cmake
        DESTINATION ${package_dir} COMPONENT libdoc)

# Paths start at the .pc file, so that it holds under any prefix or sysroot.
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/libdoc.pc.in libdoc.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libdoc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT libdoc)

if(NOT DOCD_PROGRAMS) # otherwise it comes with the other manual pages
  install(FILES ${PROJECT_SOURCE_DIR}/man/libdoc.3 DESTINATION ${CMAKE_INSTALL_MANDIR}/man3
          COMPONENT libdoc)
endif()

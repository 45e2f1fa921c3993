# The QUIC module, which docd and docctl load when a quic:// URI is configured.
set(libraries libngtcp2>=1.11 libngtcp2_crypto_gnutls>=1.11 gnutls)
pkg_check_modules(QUIC QUIET IMPORTED_TARGET ${libraries})
if(QUIC_FOUND)
  set(default ON)
else()
  set(default OFF)
endif()
option(DOCD_QUIC "Build the module for quic:// (needs ngtcp2 1.11 and GnuTLS)" ${default})
if(NOT DOCD_QUIC)
  return()
elseif(NOT QUIC_FOUND)
  message(FATAL_ERROR "DOCD_QUIC needs ${libraries}. On Debian, run: scripts/setup quic")
endif()

file(GLOB module_sources CONFIGURE_DEPENDS module/*.c)
add_library(quic MODULE ${module_sources})
target_include_directories(quic PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(quic PRIVATE PkgConfig::QUIC OpenSSL::SSL)
set_target_properties(quic PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/docd)
install(TARGETS quic LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/docd)
add_dependencies(daemon quic)

# What the module takes from the program that loads it, and all that the program exports.
set(imports
    address_equal address_format address_key address_len credentials_apply doc_dns_validate
    doc_load_u16 doc_store_u16 edns_has_option fail hash_bytes log_line_within networks_contain
    now_ms now_us random_bytes random_u32 table_fini table_first table_insert table_next
    table_remove text_format timer_after timer_at timer_fini timer_init tls_client_configure
    handshake_from handshake_rate_refund handshake_rate_take rate_table_fini
    tls_certificate_name tls_explain_certificate tls_fail)
foreach(symbol ${imports})
  target_link_options(daemon INTERFACE LINKER:--undefined=${symbol}
                                       LINKER:--export-dynamic-symbol=${symbol})
endforeach()

# Built by scripts/fuzz, which gives the compiler's flags. Other builds only record how to compile
# these files, for clang-tidy.

# The daemon without its clock, sockets and sequence numbers, for which fake_*.c stand in.
get_target_property(sources daemon SOURCES)
list(FILTER sources EXCLUDE REGEX "/daemon/(service|base/loop|keys/sequence)\\.c$")
list(FILTER sources EXCLUDE REGEX "/daemon/(system/(activation|user)|net/(netlink|uplink|sockets|udp|stream))\\.c$")
list(FILTER sources EXCLUDE REGEX "/daemon/listen/(dns|nss.*)\\.c$")
list(FILTER sources EXCLUDE REGEX "/daemon/(upstream/(upstream|coap/(session|tls_context))|net/quic/load)\\.c$")
get_target_property(docctl_sources docctl SOURCES)
list(FILTER docctl_sources EXCLUDE REGEX "/main\\.c$")
find_package(OpenSSL 3.0 REQUIRED)
add_library(fuzzed_daemon STATIC ${sources} ${docctl_sources} ../../nss/output.c
                                 ../unit/support/nonces.c)
target_include_directories(fuzzed_daemon SYSTEM PUBLIC ${DEPS_INCLUDE_DIRS})
target_link_libraries(fuzzed_daemon PUBLIC doc ${DEPS_LDFLAGS} OpenSSL::SSL)
set_target_properties(fuzzed_daemon PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/fuzz_quic\\.c$")
add_executable(fuzz ${sources})
target_link_libraries(fuzz PRIVATE fuzzed_daemon)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer
                    LINKER:--wrap=getrandom,--wrap=random_u32,--wrap=value_to_path
                    LINKER:--wrap=doc_crypto_seal,--wrap=SSL_write
                    LINKER:--wrap=send,--wrap=recv
                    LINKER:--wrap=stream_client_open,--wrap=SSL_get0_alpn_selected
                    LINKER:--wrap=sd_event_run,--wrap=fopen64,--wrap=fsync)

if(TARGET quic)
  get_target_property(sources quic SOURCES)
  add_library(fuzzed_quic OBJECT ${sources})
  set_target_properties(fuzzed_quic PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(fuzzed_quic SYSTEM PUBLIC ${QUIC_INCLUDE_DIRS})
  target_link_libraries(fuzzed_quic PUBLIC doc ${QUIC_LDFLAGS})
  target_sources(fuzz PRIVATE fuzz_quic.c)
  target_link_libraries(fuzz PRIVATE fuzzed_quic)
  target_link_options(fuzz PRIVATE LINKER:--wrap=ngtcp2_crypto_encrypt_cb)
endif()

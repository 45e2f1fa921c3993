# The daemon's own objects, but for its clock and its sockets.
set(faked "/(service|base/loop|keys/sequence|system/(activation|user)|net/(netlink|uplink|udp))")
string(APPEND faked "\\.c\\.o$|/(upstream/coap/(session|tls_context)|net/quic/load)\\.c\\.o$")
add_library(simulated_daemon STATIC "$<FILTER:$<TARGET_OBJECTS:daemon>,EXCLUDE,${faked}>")
set_target_properties(simulated_daemon PROPERTIES LINKER_LANGUAGE C)
add_dependencies(simulated_daemon daemon)
find_package(OpenSSL 3.0 REQUIRED)
target_link_libraries(simulated_daemon PUBLIC doc ${DEPS_LDFLAGS} OpenSSL::SSL ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(test_upstream_simulation ${sources} ../fuzz/fake_system.c ../fuzz/keys.c
                                        ../fuzz/main.c)
target_include_directories(test_upstream_simulation SYSTEM PRIVATE ${DEPS_INCLUDE_DIRS})
target_link_libraries(test_upstream_simulation PRIVATE simulated_daemon)
target_link_options(test_upstream_simulation PRIVATE
                    LINKER:--wrap=getrandom,--wrap=random_u32,--wrap=value_to_path
                    LINKER:--wrap=send,--wrap=recv)
if(TARGET quic)
  add_dependencies(test_upstream_simulation quic)
  target_sources(test_upstream_simulation PRIVATE $<TARGET_OBJECTS:quic>)
  target_link_libraries(test_upstream_simulation PRIVATE ${QUIC_LDFLAGS})
endif()
# A seed takes several times as long under the sanitizers.
add_test(NAME test_upstream_simulation_seeds
         COMMAND test_upstream_simulation 1 $<IF:$<BOOL:${DOCD_SANITIZE}>,400,2000>)
set_tests_properties(test_upstream_simulation_seeds PROPERTIES COST 100) # so that it starts first
add_test(NAME test_upstream_simulation_cases COMMAND test_upstream_simulation cases)
add_test(NAME test_upstream_simulation_stalled_quic_client COMMAND test_upstream_simulation 3355)
add_test(NAME test_upstream_simulation_stalled_quic_server COMMAND test_upstream_simulation 12335)

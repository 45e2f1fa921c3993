file(GLOB sources CONFIGURE_DEPENDS */*.c)
list(FILTER sources EXCLUDE REGEX "/src/port/[^/]*$")

find_package(OpenSSL 3.0 REQUIRED)
add_library(doc STATIC ${sources} port/openssl.c)
target_include_directories(doc PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(doc PRIVATE OpenSSL::Crypto)
set_target_properties(doc PROPERTIES POSITION_INDEPENDENT_CODE ON)

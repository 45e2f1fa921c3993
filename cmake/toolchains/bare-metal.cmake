# What the toolchain files beside this one share.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_BUILD_TYPE_INIT MinSizeRel)
# Without a board's start-up code and linker script no program links.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,--gc-sections)

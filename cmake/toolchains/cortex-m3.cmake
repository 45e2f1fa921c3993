# Debian: gcc-arm-none-eabi, libnewlib-arm-none-eabi
include(${CMAKE_CURRENT_LIST_DIR}/bare-metal.cmake)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m3 -mthumb --specs=nano.specs")

# Read by llama.cpp's CMake project, through the Makefile: build only the library itself.
set(LLAMA_BUILD_COMMON OFF CACHE BOOL "" FORCE)
set(LLAMA_BUILD_COMMON OFF)

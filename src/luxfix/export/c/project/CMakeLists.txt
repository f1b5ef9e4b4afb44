# Written by `luxfix export` for luxfix_model.c. In your own CMakeLists.txt:
#
#     add_subdirectory(THIS_FOLDER)
#     target_link_libraries(YOUR_FIRMWARE PRIVATE luxfix_model)
cmake_minimum_required(VERSION 3.13)
project(luxfix_model LANGUAGES C)

add_library(luxfix_model STATIC luxfix_model.c)
target_include_directories(luxfix_model PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_features(luxfix_model PRIVATE c_std_99)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT MSVC)
    # The code relies on NaN. With a section each, the linker can drop the functions that you do not call.
    target_compile_options(luxfix_model PRIVATE -fno-fast-math -ffunction-sections -fdata-sections)
    target_link_libraries(luxfix_model PUBLIC m)
endif()

set(example "${CMAKE_CURRENT_SOURCE_DIR}/luxfix_example.c")
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_CROSSCOMPILING AND EXISTS "${example}")
    add_executable(luxfix_example "${example}")
    target_link_libraries(luxfix_example PRIVATE luxfix_model)
endif()

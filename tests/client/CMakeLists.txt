add_subdirectory(bridge)
add_subdirectory(cpp)
add_subdirectory(formats)
add_subdirectory(job)

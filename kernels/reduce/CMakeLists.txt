add_library(powderd_reduce STATIC check_options.cc planner.cc)
target_link_libraries(powderd_reduce PUBLIC powderd_exact)

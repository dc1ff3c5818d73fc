powderd_add_test(base_test SOURCES huge_pages_test.cc numa_test.cc LIBRARIES powderd_base)

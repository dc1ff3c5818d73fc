powderd_add_test(formats_test SOURCES bulk_bytes_test.cc formats_test.cc result_lists_test.cc
                 result_values_test.cc result_writer_test.cc selection_test.cc table_test.cc
                 text_values_test.cc
                 LIBRARIES powderd_formats HDF5::HDF5)

powderd_add_test(geometry_test
  SOURCES bulk_test.cc digest_test.cc experiment_test.cc poni_geometry_test.cc poni_test.cc uploaded_matrix_test.cc
  LIBRARIES powderd_geometry
)

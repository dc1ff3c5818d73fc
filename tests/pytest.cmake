# One CTest test, labelled "pytest", for each folder that holds pytest files. The files of a folder
# share a process, and so their daemons and the import of pyFAI.
file(GLOB_RECURSE pytest_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     test_*.py *_test.py)
list(FILTER pytest_files EXCLUDE REGEX "^trials/") # They compile afresh: ./run trials.
list(TRANSFORM pytest_files REPLACE "/?[^/]+$" "" OUTPUT_VARIABLE pytest_folders)
list(REMOVE_DUPLICATES pytest_folders)

foreach(folder IN LISTS pytest_folders)
  set(files ${pytest_files})
  list(FILTER files INCLUDE REGEX "^${folder}/?[^/]+$")
  add_test(NAME pytest:tests/${folder}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-pytest ${PROJECT_BINARY_DIR} ${files}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # The cost starts these, the longest tests, first.
  set_tests_properties(pytest:tests/${folder} PROPERTIES LABELS pytest SKIP_RETURN_CODE 77
                                                         TIMEOUT 1200 COST 100)
endforeach()

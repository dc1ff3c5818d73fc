# The component "development" of `cmake --install`: the C++ client's headers, static libraries and
# CMake package, and the .proto files.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_target_properties(powderd_client PROPERTIES EXPORT_NAME client)
set_target_properties(powderd_proto PROPERTIES EXPORT_NAME internal_proto)
target_compile_features(powderd_client INTERFACE cxx_std_20)
install(TARGETS powderd_client powderd_proto EXPORT powderd-targets
        ARCHIVE COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY client/cpp/include/powderd TYPE INCLUDE COMPONENT development)
install(DIRECTORY proto/powderd DESTINATION ${CMAKE_INSTALL_DATADIR}/powderd/proto
        COMPONENT development)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/powderd)
set(version_file ${PROJECT_BINARY_DIR}/powderd-config-version.cmake)
set(config_file ${PROJECT_BINARY_DIR}/powderd-config.cmake)
configure_file(${CMAKE_CURRENT_LIST_DIR}/powderd-config.cmake.in ${config_file} @ONLY)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
install(EXPORT powderd-targets NAMESPACE powderd:: DESTINATION ${package_dir} COMPONENT development)
install(FILES ${config_file} ${version_file} DESTINATION ${package_dir} COMPONENT development)

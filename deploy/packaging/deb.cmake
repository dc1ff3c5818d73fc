# How CPack makes the .deb of the folder that make-deb has filled. It needs no dpkg.
set(CPACK_GENERATOR DEB)
set(CPACK_INSTALLED_DIRECTORIES "$ENV{TREE};/")
set(CPACK_PACKAGING_INSTALL_PREFIX /)
set(CPACK_PACKAGE_NAME powderd)
set(CPACK_PACKAGE_VERSION $ENV{VERSION})
set(CPACK_PACKAGE_FILE_NAME powderd)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "azimuthal integration of X-ray detector frames")
set(CPACK_PACKAGE_DESCRIPTION "\
The daemon powderd turns compressed detector frames into powder patterns, and
the command powder sends it scan files. The systemd unit is neither enabled nor
started by installing.

Back ends: $ENV{BACK_ENDS}.")

set(CPACK_DEBIAN_PACKAGE_MAINTAINER "$ENV{MAINTAINER}")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_COMPRESSION_LEVEL 2)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

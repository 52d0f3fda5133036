# `cmake --install` gives the C header, libmodelc, CMake and pkg-config files, and the program if it is built.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set_target_properties(modelc_shared PROPERTIES EXPORT_NAME modelc)
install(TARGETS modelc_shared EXPORT modelc COMPONENT runtime INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/modelc TYPE INCLUDE COMPONENT runtime)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/modelc)
install(EXPORT modelc NAMESPACE modelc:: FILE modelc-config.cmake DESTINATION ${package_directory} COMPONENT runtime)
write_basic_package_version_file(modelc-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/modelc-config-version.cmake DESTINATION ${package_directory} COMPONENT runtime)

# Relative to the file itself, so that it holds under any --prefix.
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT modelc.pc @ONLY CONTENT [[
Name: modelc
Description: Runs the artifacts that the modelc compiler writes
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@headers@
Libs: -L${pcfiledir}/.. -lmodelc
]])
install(FILES ${PROJECT_BINARY_DIR}/modelc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT runtime)

# A sanitized library does not link with a plain program.
if(MODELC_TESTS AND NOT MODELC_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME install COMMAND ${PROJECT_SOURCE_DIR}/tests/install/check.sh ${PROJECT_BINARY_DIR})
endif()

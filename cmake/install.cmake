# What `cmake --install` and the wheel hold. The installed tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The command finds the CUDA module from its own folder.
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(lib/ops/modules.c PROPERTIES
                            COMPILE_DEFINITIONS BR_LIB_FROM_BIN="${lib_from_bin}")

set_target_properties(bitroof_shared PROPERTIES EXPORT_NAME bitroof)
set_target_properties(bitroof_static PROPERTIES EXPORT_NAME static)
install(TARGETS bitroof_shared bitroof_static EXPORT bitroof-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/bitroof TYPE INCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/bitroof)
write_basic_package_version_file(bitroof-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT bitroof-targets NAMESPACE bitroof:: DESTINATION ${package_folder})
install(FILES cmake/bitroof-config.cmake ${PROJECT_BINARY_DIR}/bitroof-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_pkgconfig
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/bitroof.pc.in bitroof.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/bitroof.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The component "wheel" is installed only by name. A wheel cannot hold symbolic links.
install(PROGRAMS $<TARGET_FILE:bitroof_shared> RENAME libbitroof.so DESTINATION lib
        COMPONENT wheel EXCLUDE_FROM_ALL)
add_custom_target(wheel_files DEPENDS bitroof_shared)

if(TARGET bitroof_cuda)
    install(TARGETS bitroof_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
    install(TARGETS bitroof_cuda DESTINATION lib COMPONENT wheel EXCLUDE_FROM_ALL)
    add_dependencies(wheel_files bitroof_cuda)
endif()

if(BITROOF_COMMAND)
    install(TARGETS bitroof)
    install(TARGETS bitroof DESTINATION bin COMPONENT wheel EXCLUDE_FROM_ALL)
    add_dependencies(wheel_files bitroof)
endif()

# install_printed(FILE FOLDER ARGUMENT..) installs what the command prints for those arguments.
function(install_printed file folder)
    set(path ${PROJECT_BINARY_DIR}/share/${file})
    add_custom_command(OUTPUT ${path} COMMAND bitroof ${ARGN} > ${path} DEPENDS bitroof)
    target_sources(printed_files PRIVATE ${path})
    install(FILES ${path} DESTINATION ${folder})
endfunction()

if(BITROOF_COMMAND AND (CMAKE_CROSSCOMPILING_EMULATOR OR NOT CMAKE_CROSSCOMPILING))
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
    add_custom_target(printed_files ALL)
    install_printed(bitroof.1 ${CMAKE_INSTALL_MANDIR}/man1 --man)
    install_printed(bitroof ${CMAKE_INSTALL_DATADIR}/bash-completion/completions --completion bash)
    install_printed(_bitroof ${CMAKE_INSTALL_DATADIR}/zsh/site-functions --completion zsh)
    install_printed(bitroof.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d --completion fish)
endif()

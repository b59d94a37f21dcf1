# What `cmake --install` puts in place, and the Debian package that `cpack` makes of the same files.
include(GNUInstallDirs)

add_custom_command(OUTPUT warren.1.gz warren.bash DEPENDS warren
  COMMAND warren generate man > warren.1
  COMMAND gzip -9nf warren.1
  COMMAND warren generate bash > warren.bash)
add_custom_command(OUTPUT changelog.gz DEPENDS ../CHANGELOG.md
  COMMAND gzip -9n < ${PROJECT_SOURCE_DIR}/CHANGELOG.md > changelog.gz)
add_custom_target(warren_manual ALL DEPENDS warren.1.gz warren.bash changelog.gz)

install(TARGETS warren)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/warren.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/warren.bash RENAME warren
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ../cluster/warren.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/warren)
install(FILES ../cluster/warren.service DESTINATION lib/systemd/system)
install(FILES warren.sysusers RENAME warren.conf DESTINATION lib/sysusers.d)
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ../README.md ${CMAKE_CURRENT_BINARY_DIR}/changelog.gz
        DESTINATION ${CMAKE_INSTALL_DOCDIR})
# The console embeds Chart.js, so its licence goes with the program.
install(FILES /usr/share/doc/libjs-chart.js/copyright RENAME copyright.chart.js
        DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Warren project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "clustered AMQP 0-9-1 broker on Raft")
set(CPACK_PACKAGE_DESCRIPTION
    "Warren serves unchanged RabbitMQ clients from a cluster, and confirms a
message only once a majority of the nodes has it on disk.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Warren's guards around libraft are written for this one release of it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libraft0 (>= 0.22.1), libraft0 (<< 0.22.2), systemd-standalone-sysusers | systemd-sysusers")
foreach(script postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/${script})
endforeach()
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)

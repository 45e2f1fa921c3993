# Files that integrate docd with the system. Nothing here edits nsswitch.conf or resolv.conf.
set(DOCD_UNIT_DIR lib/systemd/system CACHE STRING "Where systemd units go")

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS systemd/service-common)
file(READ systemd/service-common common)
foreach(unit docd.service docd@.service docd-keygen.service)
  configure_file(systemd/${unit}.in ${unit} @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${unit} DESTINATION ${DOCD_UNIT_DIR})
endforeach()
install(FILES systemd/docd.socket systemd/docd-dns.socket systemd/docd-resolved.socket
        DESTINATION ${DOCD_UNIT_DIR})
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME docd.conf)
install(FILES systemd/tmpfiles.conf DESTINATION lib/tmpfiles.d RENAME docd.conf)
install(PROGRAMS edit-nsswitch DESTINATION ${CMAKE_INSTALL_DATADIR}/libnss-doc)

# Where each program looks for its hooks differs between systems, so a package links them there.
install(PROGRAMS hooks/NetworkManager hooks/udhcpc DESTINATION ${CMAKE_INSTALL_DATADIR}/docd/hooks)
install(FILES hooks/dhclient hooks/dhcpcd DESTINATION ${CMAKE_INSTALL_DATADIR}/docd/hooks)

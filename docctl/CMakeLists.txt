file(GLOB docctl_sources CONFIGURE_DEPENDS *.c)
add_executable(docctl ${docctl_sources})
target_link_libraries(docctl daemon ${CMAKE_DL_LIBS})

install(TARGETS docctl DESTINATION ${CMAKE_INSTALL_BINDIR})
install(FILES completion.bash RENAME docctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

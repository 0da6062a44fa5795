include(GNUInstallDirs)

install(TARGETS warmroute)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs deploy DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES deploy/settings.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/warmroute)

# Installs what `warmroute describe` prints. It runs only now, so that a build never has to run what it has built.
function(warmroute_install_description what path)
  set(file ${PROJECT_BINARY_DIR}/generated/described/${path})
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET path PARENT_PATH destination)
  file(MAKE_DIRECTORY ${folder})
  install(CODE "file(REMOVE [[${file}]])
    execute_process(COMMAND [[$<TARGET_FILE:warmroute>]] describe ${what} OUTPUT_FILE [[${file}]]
                    COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${file} DESTINATION ${destination})
endfunction()

warmroute_install_description(man ${CMAKE_INSTALL_MANDIR}/man1/warmroute.1)
warmroute_install_description(bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions/warmroute)
warmroute_install_description(zsh ${CMAKE_INSTALL_DATADIR}/zsh/site-functions/_warmroute)
warmroute_install_description(fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d/warmroute.fish)

find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js
          DOC "The browser build of Chart.js 3")
if(NOT CHART_JS)
  message(FATAL_ERROR "The console needs Chart.js 3. Run scripts/setup, install libjs-chart.js, "
                      "or name its chart.min.js with -DCHART_JS=PATH.")
endif()

file(GLOB_RECURSE web_files CONFIGURE_DEPENDS web/*)
set(table ${CMAKE_CURRENT_BINARY_DIR}/files.c)
add_custom_command(OUTPUT ${table} DEPENDS embed.cmake ${web_files} ${CHART_JS} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${table} -DWEB=${CMAKE_CURRENT_SOURCE_DIR}/web
          -DCHART_JS=${CHART_JS} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

warren_module(console warren_base)
target_sources(warren_console PRIVATE ${table})
target_include_directories(warren_console PRIVATE .)

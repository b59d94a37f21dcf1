# Writes OUTPUT, the table that files.h declares, from the files under WEB and from CHART_JS.
set(type.css "text/css; charset=utf-8")
set(type.html "text/html; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

function(embed path source)
  get_filename_component(extension ${path} LAST_EXT)
  if(DEFINED type${extension})
    file(SIZE ${source} size)
    file(READ ${source} hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
    file(APPEND ${OUTPUT}
         "{\"${path}\", \"${type${extension}}\", {(const uint8_t *)\"${escaped}\", ${size}}},\n")
  endif()
endfunction()

file(WRITE ${OUTPUT} "#include \"files.h\"\nconst struct console_file console_files[] = {\n")
file(GLOB_RECURSE paths RELATIVE ${WEB} ${WEB}/*)
foreach(path ${paths})
  embed(${path} ${WEB}/${path})
endforeach()
embed(chart.min.js ${CHART_JS})
file(APPEND ${OUTPUT} "{0}};\n")

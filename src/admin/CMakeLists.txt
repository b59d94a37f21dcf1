# libmicrohttpd does its TLS through GnuTLS, which we call to give it certificates that can change.
pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd gnutls jansson>=2.14)
warren_module(admin warren_node warren_console PkgConfig::HTTP)
target_include_directories(warren_admin PRIVATE .)

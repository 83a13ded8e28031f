// The lists by which nginx finds the module in a shared library. Its own build generates them.
#include <stddef.h>

extern struct ngx_module_s ngx_http_secure_link_module;

struct ngx_module_s* ngx_modules[] = {&ngx_http_secure_link_module, NULL};
const char* ngx_module_names[] = {"ngx_http_secure_link_module", NULL};
const char* ngx_module_order[] = {NULL};

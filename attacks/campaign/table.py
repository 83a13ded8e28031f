"""Every row of the campaign."""

from attacks.campaign import (
    large_rows,
    lua_rows,
    nginx_file_rows,
    nginx_master_rows,
    nginx_proxy_rows,
    sshd_rows,
    vsftpd_rows,
)

ROWS = [
    *nginx_master_rows.ROWS,
    *nginx_proxy_rows.ROWS,
    *nginx_file_rows.ROWS,
    *vsftpd_rows.ROWS,
    *sshd_rows.ROWS,
    *lua_rows.ROWS,
    *large_rows.ROWS,
]

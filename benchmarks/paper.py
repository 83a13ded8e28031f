"""The figures of the BASTION paper (Jelesnianski et al., ASPLOS 2023), by our names."""

APPLICATION_OF = {
    "keep-alive": "nginx",
    "connections": "nginx",
    "sqlite": "SQLite",
    "vsftpd": "vsftpd",
}
APPLICATIONS = ("nginx", "SQLite", "vsftpd")
UNITS = ("MB/s", "NOTPM", "s")

# Tables 3 and 7. Table 7's "seccomp hook only" is set beside our allow-list.
_PERFORMANCE = {
    "plain": (110.61, 37107.41, 10.75),
    "cfi": (110.54, 36156.15, 10.93),
    "cet": (110.52, 36961.91, 10.77),
    "call-type": (110.42, 36764.50, 10.79),
    "control-flow": (110.28, 36560.02, 10.81),
    "arguments": (109.94, 36360.85, 10.93),
    "allow-list": (110.41, 36993.27, 10.76),
    "files-bare-stop": (4.56, 7461.18, 10.95),
    "files": (3.65, 7419.50, 11.01),
}

# Table 4, less the calls that none of the three made.
CALLS = {
    "clone": (96, 48, 36),
    "mprotect": (334, 501, 7),
    "mmap": (534, 42, 33),
    "setuid": (32, 0, 12),
    "setgid": (32, 0, 12),
    "socket": (32, 1, 85),
    "connect": (32, 0, 8),
    "bind": (1, 1, 77),
    "listen": (2, 1, 77),
    "accept": (0, 11, 87),
    "accept4": (5665, 0, 0),
}
TOTAL_CALLS = (6713, 557, 433)  # As printed; they are not the sums of the rows.

# Table 5, by the field of `bastion-policy stats --json`.
INSTRUMENTATION = {
    "call_sites": ("Call sites", (7017, 12253, 4695)),
    "direct_call_sites": ("Direct", (6692, 12026, 4688)),
    "indirect_call_sites": ("Indirect", (325, 227, 7)),
    "sensitive_call_sites": ("Sensitive call sites", (26, 13, 12)),
    "sensitive_calls_made_indirectly": ("Sensitive calls made indirectly", (0, 0, 0)),
    "ctx_write_mem": ("`ctx_write_mem`", (5226, 1337, 204)),
    "ctx_bind_mem": ("`ctx_bind_mem`", (43, 18, 33)),
    "ctx_bind_const": ("`ctx_bind_const`", (18, 13, 9)),
    "instrumentation_sites": ("Instrumentation sites", (5287, 1368, 246)),
}

START_UP_MS = 21


def index_of(workload: str) -> int | None:
    return APPLICATIONS.index(APPLICATION_OF[workload]) if workload in APPLICATION_OF else None


def performance(workload: str, column: str) -> tuple[float, str] | None:
    index = index_of(workload)
    if index is None or column not in _PERFORMANCE:
        return None
    return _PERFORMANCE[column][index], UNITS[index]


def overhead(workload: str, column: str) -> float | None:
    """In percent: throughput lost, or for vsftpd time added."""
    figure, plain = performance(workload, column), performance(workload, "plain")
    if figure is None or plain is None:
        return None
    return (figure[0] / plain[0] - 1) * (100 if figure[1] == "s" else -100)

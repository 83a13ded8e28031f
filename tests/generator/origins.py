"""Where a generated program gets its path and its mode from. Each is the end of its main."""

PATH = "wanted"
# The bits of a file's type, which chmod ignores, make the number easy to find in memory.
MODE = 0o100640

# A program's second and third arguments are the path and the mode, and so are the two words in
# the file `settings`. Whatever it takes from outside, it copies before the first step.
ORIGINS = {
    "constants": f"""
        char path[32] = "{PATH}";
        step_0(path, 0{MODE:o});
        """,
    "defaults": f"""
        static struct {{ char path[32]; mode_t mode; }} settings = {{"{PATH}", 0{MODE:o}}};
        if (argc > 4) settings.mode = 0;
        step_0(settings.path, settings.mode);
        """,
    "computed": f"""
        char path[32];
        mode_t mode = 0;
        snprintf(path, sizeof path, "%s%s", "{PATH[:3]}", argc > 4 ? "" : "{PATH[3:]}");
        for (int bit = 0; bit < 4 * argc; bit++) mode |= 0{MODE:o} & 1u << bit;
        step_0(path, mode);
        """,
    "arguments": """
        char *path = strdup(argv[2]);
        step_0(path, strtoul(argv[3], NULL, 8));
        free(path);
        """,
    "file": """
        char line[64];
        FILE *file = fopen("settings", "r");
        if (!file || !fgets(line, sizeof line, file)) abort();
        fclose(file);
        char *space = strchr(line, ' ');
        *space = 0;
        step_0(line, strtoul(space + 1, NULL, 8));
        """,
}

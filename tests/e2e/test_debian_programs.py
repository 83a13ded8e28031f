"""Debian's own stripped programs do real work under derived policies, with no violation."""

import io
import os
import random
import shutil
import ssl
import subprocess
import urllib.request

import pytest

import stock_servers
from benchmarks.nginx import PAGE, Nginx
from benchmarks.server import HOST
from benchmarks.toolchain import POLICY, ROOT
from benchmarks.vsftpd import Vsftpd

pytestmark = pytest.mark.long
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="its namespaces and chroot need root")
EVERY_CHECK = ["--strict", "--contexts=all"]
SETTINGS = pytest.mark.parametrize(
    "options", [["--strict"], [*EVERY_CHECK, "--sensitive=+@files"]], ids=["default", "everything"]
)

PERL = r"""
use strict; use POSIX; use IO::Socket::INET; use File::Find; use File::Temp 'tempfile';
use Digest::SHA 'sha256_hex'; use Storable 'dclone'; use threads;
my $server = IO::Socket::INET->new(Listen => 1, LocalAddr => '127.0.0.1') or die;
if (!fork) {
  my $peer = IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $server->sockport) or die;
  print $peer sha256_hex('x'), "\n";
  exit;
}
print scalar readline $server->accept;
wait;
my $files = 0;
find(sub { ++$files }, 'tree');
my ($handle, $name) = tempfile(DIR => '.', UNLINK => 1);
chmod 0640, $name or die;
local $SIG{ALRM} = sub { die "alarm\n" };
eval { alarm 1; sleep 60 };
print $@, `echo child`, threads->create(sub { dclone([$files])->[0] })->join, getpwuid(0) . "\n";
"""
SCRIPTS = {
    "tar-xz": """
        tar -cJf tree.tar.xz tree && mkdir out && tar -xpf tree.tar.xz -C out
        tar -df tree.tar.xz -C out && tar -cf - tree | xz -T2 --block-size=64KiB | xz -dT2 | tar -t
    """,
    "git": """
        export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME=n,EMAIL=e,DATE='@1 +0000'}
        cd tree && git init -qb main && git add . && git commit -qm first
        git checkout -qb side && echo side >side && git add side && git commit -qm side
        git checkout -q main && echo more >>error.h && git commit -qam more && git rebase -q side
        git gc -q && git clone -q "file://$PWD" ../copy && git -C ../copy fsck
        git grep -c Policy && git log --stat
    """,
    "bash": """
        declare -A sizes; trap 'echo caught' USR1; kill -USR1 $$
        while read -r file; do sizes[$file]=$(wc -c <"$file"); done < <(find tree -name '*.h')
        coproc { read -r line; echo "$line back"; }; echo there >&"${COPROC[1]}"; wait
        for i in 1 2 3; do (sleep 0.1; exit $i) & done; wait
        cat <<<"${#sizes[@]} headers in ~root: $(echo ~root)" | sort; ulimit -n; exec true
    """,
    "perl": "perl work.pl",
}


@pytest.fixture(scope="module")
def policies(module_workspace):
    git_core = subprocess.check_output(["git", "--exec-path"], text=True).strip()
    programs = [shutil.which(name) for name in ("bash", "sh", "tar", "xz", "git", "perl")]
    for number, program in enumerate([*programs, f"{git_core}/git"]):
        module_workspace.run(POLICY, "derive", program, "-o", f"{number}.policy").assert_ok()
    return module_workspace.path


@SETTINGS
@pytest.mark.parametrize("name", SCRIPTS)
def test_tools(workspace, policies, name, options):
    for folder in ("plain", "protected"):
        shutil.copytree(ROOT / "metadata", workspace.path / folder / "tree")
        workspace.write(f"{folder}/work.pl", PERL)
    plain = workspace.run("bash", "-ec", f"cd plain\n{SCRIPTS[name]}").assert_ok()
    protected = workspace.monitor(
        "bash", "-ec", f"cd protected\n{SCRIPTS[name]}", options=[*options, "--policy", policies]
    ).assert_clean()
    assert sorted(protected.stdout.splitlines()) == sorted(plain.stdout.splitlines()) != []
    unprotected = {event["program"] for event in protected.report.named("unprotected-exec")}
    assert not {each.rpartition("/")[2] for each in unprotected} & {"tar", "xz", "git", "perl"}


class DebianNginx(Nginx):
    """It is older than the one that the recipe builds, and has its folders under /var."""

    def _configure(self):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path temp;" for kind in kinds)
        self._template = self._template.replace("http2 on;", "")
        self._template = self._template.replace("http {{\n", "http {{ " + folders)
        super()._configure()


@SETTINGS
@pytest.mark.parametrize("ruled", [False, True], ids=["policy", "signed-and-ruled"])
def test_nginx(workspace, options, ruled):
    root, built = stock_servers.unpacked(), workspace.path / "built"
    (built / "objs").mkdir(parents=True)
    for file in ("usr/sbin/nginx", "usr/lib/nginx/modules/ngx_stream_module.so"):
        shutil.copy(root / file, built / "objs")
    workspace.run(POLICY, "derive", built / "objs/nginx", "-o", "stock").assert_ok()
    options = [*options, "--policy", "stock"]
    if ruled:
        workspace.run(POLICY, "keygen", "site").assert_ok()
        workspace.run(POLICY, "sign", "stock", "--key", "site.key").assert_ok()
        rules = f"""
            [[rule]]
            call = "open"
            when.flags.with = "O_WRONLY|O_RDWR|O_CREAT"
            path = ["{workspace.path}/**", "/dev/null"]
            [[rule]]
            call = "execve"
            within = "ngx_spawn_process"
            path = "{workspace.path}/nginx"
            [[rule]]
            call = "connect"
            function = "ngx_event_connect_peer"
            address = ["127.0.0.1", "unix:{workspace.path}/*.sock"]
            fd = {{ from = "ngx_event_connect_peer" }}
        """
        options += ["--key", "site.pub", "--rules", str(workspace.write("rules.toml", rules))]
    with DebianNginx(built, workspace.path, monitor=options, daemon=True, workers=2) as server:
        trust = ssl.create_default_context(cafile=workspace.path / "certificate.pem")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        for step in (server.reload, server.upgrade, server.reload):
            step()
            for place in ("", "/proxy", "/zone", "/unix", "/threads", "/pattern"):
                assert server.get(f"{place}/index.html") == PAGE
            assert opener.open(f"https://{HOST}:{server.tls_port}/").read() == PAGE
            assert opener.open(f"http://{HOST}:{server.stream_port}/").read() == PAGE
        report = server.stop()
    assert report.clean, server.output()
    assert {"accept4", "connect", "execve"} <= report.summary["calls"].keys()


@needs_root
@SETTINGS
def test_vsftpd(workspace, monkeypatch, options):
    programs = stock_servers.unpacked() / "usr/sbin"
    monkeypatch.setenv("LD_LIBRARY_PATH", stock_servers.LIBRARIES)
    workspace.run(POLICY, "derive", programs / "vsftpd", "-o", "stock").assert_ok()
    options = [*options, "--policy", "stock"]
    data = random.Random(1).randbytes(1 << 20)
    with Vsftpd(programs, workspace.path, monitor=options) as server:
        for passive in (True, False):
            received = io.BytesIO()
            with server.connect() as client:
                client.set_pasv(passive)
                client.storbinary(f"STOR incoming/{passive}", io.BytesIO(data))
                client.retrbinary(f"RETR incoming/{passive}", received.write)
            assert received.getvalue() == data
        report = server.stop()
    assert report.clean, server.output()

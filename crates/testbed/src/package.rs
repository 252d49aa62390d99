//! A build as a Debian package and as a tarball. Their own files are in `packaging/`.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use crate::releases::Release;
use crate::{Extension, files, toolchain, work_dir};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The package for Debian's layout of the `release` that the extension was built for.
pub fn deb(extension: &Extension, release: Release, directory: &Path) -> Result<PathBuf> {
    let tree = Tree::new(release)?;
    let (shell, major) = (&tree.shell, release.major);
    let name = format!("postgresql-{major}-jit-provider");
    let library = tree.fill(
        extension,
        &format!("root/usr/lib/postgresql/{major}/lib"),
        &format!("root/usr/share/postgresql/{major}/extension"),
        &format!("root/usr/share/doc/{name}"),
    )?;

    // dpkg-shlibdeps insists on a source package, and warns of the symbols that the server has.
    shell.write_file("debian/control", "")?;
    let libraries = cmd!(shell, "dpkg-shlibdeps -O {library}").ignore_stderr().read()?;
    let architecture = cmd!(shell, "dpkg --print-architecture").read()?;
    let size = cmd!(shell, "du --summarize --block-size=1K root").read()?;
    let values = [
        ("@ARCHITECTURE@", &*architecture),
        ("@LIBRARIES@", libraries.strip_prefix("shlibs:Depends=").context("no dependencies")?),
        ("@SIZE@", size.split('\t').next().unwrap_or_default()),
    ];
    for file in ["control", "postinst", "prerm", "triggers"] {
        tree.expand(&format!("debian/{file}"), &format!("root/DEBIAN/{file}"), &values)?;
    }

    let package = directory.join(format!("{name}_{VERSION}+pg{release}_{architecture}.deb"));
    cmd!(shell, "dpkg-deb --root-owner-group -Zgzip --build root {package}")
        .quiet()
        .ignore_stdout()
        .run()?;
    Ok(package)
}

/// The same files for any layout, with a script that installs them.
pub fn tarball(extension: &Extension, release: Release, directory: &Path) -> Result<PathBuf> {
    let (tree, name) = (Tree::new(release)?, format!("jit_provider-{VERSION}-pg{release}-{ARCH}"));
    let [libraries, extensions] = ["lib", "extension"].map(|part| format!("{name}/{part}"));
    tree.fill(extension, &libraries, &extensions, &name)?;
    tree.expand("install.sh", &format!("{name}/install.sh"), &[])?;

    let tarball = directory.join(format!("{name}.tar.gz"));
    cmd!(tree.shell, "tar --create --gzip --owner=0 --group=0 --file {tarball} {name}")
        .quiet()
        .run()?;
    Ok(tarball)
}

/// A directory in which a package is put together.
struct Tree {
    shell: Shell,
    release: Release,
    alike: Vec<Release>,
    _directory: TempDir,
}

impl Tree {
    fn new(release: Release) -> Result<Self> {
        let (shell, directory) = (Shell::new()?, work_dir::scratch("package")?);
        shell.change_dir(directory.path());
        Ok(Self { shell, release, alike: release.alike()?, _directory: directory })
    }

    /// Gives the library, which keeps the symbols that gdb and perf need.
    fn fill(
        &self,
        extension: &Extension,
        libraries: &str,
        extensions: &str,
        docs: &str,
    ) -> Result<PathBuf> {
        let (shell, source) = (&self.shell, files::repository());
        let (libraries, extensions) = (shell.create_dir(libraries)?, shell.create_dir(extensions)?);
        let library = extension.copy_to(&libraries, &extensions)?.swap_remove(0);
        cmd!(shell, "strip --strip-debug {library}").quiet().run()?;

        let docs = shell.create_dir(docs)?;
        files::copy_tree(&source.join("docs"), &docs.join("docs"))?;
        shell.copy_file(source.join("README.md"), &docs)?;
        shell.write_file(docs.join("copyright"), self.copyright()?)?;
        Ok(library)
    }

    /// Our licence, and the names of those of what is linked in.
    fn copyright(&self) -> Result<String> {
        let (shell, feature) = (toolchain::shell()?, format!("pg{}", self.release.major));
        let format = "{p}: {l}";
        let crates =
            cmd!(shell, "cargo tree --package jit_provider --prefix none --format {format}")
                .args([
                    "--edges",
                    "normal,no-proc-macro",
                    "--no-default-features",
                    "--features",
                    &feature,
                ])
                .read()?;
        let foreign = crates.lines().filter(|line| !line.starts_with("jit_"));
        Ok(format!(
            "{}\nThe library contains the following, under these licences.\n\n\
             LLVM: Apache-2.0 WITH LLVM-exception\n{}\n",
            shell.read_file("LICENSE")?,
            foreign.map(|line| line.trim_end_matches(" (*)")).sorted().dedup().join("\n")
        ))
    }

    /// Copies a file of `packaging/`, with a value for each of its `@NAME@`s.
    fn expand(&self, template: &str, target: &str, more: &[(&str, &str)]) -> Result<()> {
        let template = files::repository().join("packaging").join(template);
        let common = [
            ("@VERSION@", VERSION),
            ("@MAJOR@", &self.release.major.to_string()),
            ("@BUILT_FOR@", &self.release.to_string()),
            ("@OLDEST@", &self.alike[0].to_string()),
            ("@RELEASES@", &self.alike.iter().join(" ")),
        ];
        let text = (common.iter().chain(more))
            .fold(files::read(&template)?, |text, (name, value)| text.replace(name, value));
        self.shell.write_file(target, &text)?;
        let mode = if text.starts_with("#!") { "755" } else { "644" };
        Ok(cmd!(self.shell, "chmod {mode} {target}").quiet().run()?)
    }
}

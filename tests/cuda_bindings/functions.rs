//! Every function that we bind takes and returns what it does in each version of CUDA that has it.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// How a value is passed. Constness is left out, as it changes nothing in a call.
#[derive(Debug, PartialEq)]
enum Kind {
    Void,
    Bool,
    /// `char`, whose sign depends on the machine.
    Byte,
    Signed(usize),
    Unsigned(usize),
    Enum,
    /// By NVIDIA's name.
    Struct(String),
    Pointer(Box<Kind>),
}

impl Kind {
    /// `module` is the source in which NVIDIA's names are looked up.
    fn of(text: &str, module: &str) -> Self {
        let text = text.trim();
        let pointers = ["*const ", "*mut ", "&mut ", "&"];
        if let Some(target) = pointers.iter().find_map(|start| text.strip_prefix(start)) {
            return Self::Pointer(Box::new(Self::of(target, module)));
        }
        match text.trim_start_matches("::core::ffi::") {
            "" | "c_void" => Self::Void,
            "bool" => Self::Bool,
            "u8" | "c_char" | "c_uchar" => Self::Byte,
            "c_int" => Self::Signed(4),
            "c_uint" => Self::Unsigned(4),
            "i64" | "isize" | "c_long" => Self::Signed(8),
            "u64" | "usize" | "c_ulonglong" | "Handle" => Self::Unsigned(8),
            // `layouts` checks these.
            "Status" => Self::of("CUfileError_t", module),
            "Description" => Self::of("CUfileDescr_t", module),
            "Properties" => Self::of("CUfileDrvProps_t", module),
            "Statistics" => Self::of("CUfileStatsLevel3_t", module),
            // A test beside it checks this one.
            "CuboidCopy" => Self::of("CUDA_MEMCPY3D", module),
            name => Self::named(name, module),
        }
    }

    fn named(name: &str, module: &str) -> Self {
        let [alias, renamed] = [format!("pub type {name} = "), format!(" as {name};")];
        let [an_enum, a_struct] = ["enum", "struct"].map(|what| format!("pub {what} {name} {{"));
        let found = module.lines().find_map(|line| {
            let target = (line.strip_prefix(&alias).and_then(|rest| rest.strip_suffix(';')))
                .or_else(|| line.strip_suffix(&renamed)?.strip_prefix("pub use self::"));
            (target.map(|target| Self::of(target, module)))
                .or_else(|| (line == an_enum).then_some(Self::Enum))
                .or_else(|| (line == a_struct).then(|| Self::Struct(name.into())))
        });
        found.unwrap_or_else(|| panic!("say here how C passes a {name}"))
    }

    /// Whether our `self` may stand for the vendor's type.
    fn matches(&self, vendors: &Self) -> bool {
        match (self, vendors) {
            // An unknown value would be undefined behaviour in a Rust enum.
            (Self::Signed(4) | Self::Unsigned(4), Self::Enum) => true,
            // We hold handles and device addresses as integers.
            (Self::Unsigned(8), Self::Pointer(to)) => matches!(**to, Self::Void | Self::Struct(_)),
            (Self::Pointer(ours), Self::Pointer(vendors)) => {
                matches!((&**ours, &**vendors), (_, Self::Void) | (Self::Void, Self::Pointer(_)))
                    || ours.matches(vendors)
            }
            _ => self == vendors,
        }
    }
}

/// The result and then the arguments of `(name: Type, ...) -> Type`. The names may be missing.
fn signature(text: &str, module: &str) -> Vec<Kind> {
    let (arguments, result) = text.trim_start_matches('(').rsplit_once(')').expect(text);
    let types = (arguments.split(',').filter(|argument| !argument.trim().is_empty()))
        .map(|argument| argument.split_once(": ").map_or(argument, |(_, kind)| kind));
    let result = result.trim().trim_start_matches("->");
    [result].into_iter().chain(types).map(|text| Kind::of(text, module)).collect()
}

/// Where cargo has put cudarc's source.
static CUDARC: LazyLock<PathBuf> = LazyLock::new(|| {
    let platform = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--locked", "--format-version=1", "--filter-platform", &platform])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let cudarc = packages.find(|package| package["name"] == "cudarc").unwrap();
    Path::new(cudarc["manifest_path"].as_str().unwrap()).with_file_name("src")
});

/// The source of one of cudarc's `sys` modules.
struct Vendor(String);

impl Vendor {
    fn of(library: &str) -> Self {
        Self(std::fs::read_to_string(CUDARC.join(library).join("sys/mod.rs")).unwrap())
    }

    /// Each declaration of a function, after the line that says which versions have it.
    fn declarations(&self, name: &str) -> Vec<(&str, &str)> {
        let start = format!("\npub unsafe fn {name}(");
        let declaration = |(at, _)| {
            let (before, rest) = (&self.0[..at], &self.0[at + start.len()..]);
            (before.lines().next_back().unwrap(), rest.split_once('{').unwrap().0)
        };
        self.0.match_indices(&start).map(declaration).collect()
    }

    fn agrees(&self, name: &str, ours: &str) -> bool {
        let (ours, declarations) = (signature(ours, &self.0), self.declarations(name));
        !declarations.is_empty()
            && declarations.iter().map(|(_, text)| signature(text, &self.0)).all(|vendors| {
                ours.len() == vendors.len() && ours.iter().zip(&vendors).all(|(a, b)| a.matches(b))
            })
    }

    fn is_in_cuda_12_0(&self, name: &str) -> bool {
        let has_it = |versions: &str| !versions.starts_with("#[cfg") || versions.contains("-12000");
        self.declarations(name).iter().any(|(versions, _)| has_it(versions))
    }
}

#[test]
fn every_driver_function_is_declared_as_cuda_declares_it_and_is_in_12_0() {
    let (source, vendor) = (crate::our_source(), Vendor::of("driver"));
    let (table, _) = source.split_once("\ndriver! {").unwrap().1.split_once("\n}").unwrap();
    assert!(table.contains("cuInit(") && table.contains("cuLaunchKernel("));
    for entry in table.split_terminator(';') {
        let (name, arguments) = entry.trim().split_once('(').expect(entry);
        let ours = format!("{arguments} -> c_int");
        assert!(vendor.agrees(name, &ours), "{entry}\n{:#?}", vendor.declarations(name));
        assert!(vendor.is_in_cuda_12_0(name), "{name}");
    }
}

#[test]
fn every_cufile_function_is_declared_as_cufile_declares_it() {
    let (source, vendor) = (crate::our_source(), Vendor::of("cufile"));
    let entries: Vec<_> = source.split("\npub type cuFile").skip(1).collect();
    assert!(entries.len() > 10);
    for entry in entries {
        let (entry, _) = entry.split_once(';').unwrap();
        let name = format!("cuFile{}", entry.split_whitespace().next().unwrap());
        let (_, ours) = entry.split_once("extern \"C\" fn").expect(entry);
        assert!(vendor.agrees(&name, ours), "{entry}\n{:#?}", vendor.declarations(&name));
    }
}

#[test]
fn a_wrong_declaration_would_show() {
    let vendor = Vendor::of("driver");
    let right = "(&mut u64, usize) -> c_int";
    assert!(vendor.agrees("cuMemAlloc_v2", right));
    assert!(!vendor.agrees("cuMemAlloc", right));
    for wrong in [
        "(&mut u64) -> c_int",
        "(&mut u64, c_uint) -> c_int",
        "(&mut c_uint, usize) -> c_int",
        "(u64, usize) -> c_int",
        "(*mut c_void, usize) -> c_int",
        "(&mut u64, usize)",
    ] {
        assert!(!vendor.agrees("cuMemAlloc_v2", wrong), "{wrong}");
    }
    assert!(!vendor.is_in_cuda_12_0("cuGreenCtxCreate"));
}

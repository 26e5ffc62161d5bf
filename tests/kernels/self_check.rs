//! A kernel that gives wrong results is found out before it is trusted with data.

use crate::{stages, upload};
use ncgds::model::{Conversion, Element, Filter, Number, Window};
use std::path::Path;
use std::process::Command;

/// The simulator reports success for the launches of this kernel, and runs none of them.
const BROKEN: &str = "SIMGPU_SKIP_KERNEL";
const IS_CHILD: &str = "NCGDS_TEST_IS_CHILD";

/// Makes every kind of call twice, and lists those that are refused.
fn refused_calls() -> String {
    let (stages, user, window) = (stages(), upload(&[1; 64]), Window::run(8));
    let chunks = [upload(&[2; 64])];
    let parts = [(chunks[0].clone(), &window)];
    let cast = |file| Conversion::between(Element::Number(Number::F64), Element::Number(file));
    let encode = |filter| stages.encode(&[filter], &chunks).err();
    let attempt = || {
        [
            ("copy", stages.gather(&Conversion::copy(8), &user, &parts).err()),
            ("fill", stages.fill(&chunks, &[1, 2]).err()),
            ("narrow", stages.gather(&cast(Number::F32), &user, &parts).err()),
            ("widen", stages.scatter(&cast(Number::I16), &user, &parts).err()),
            ("fletcher32", encode(Filter::Fletcher32)),
            ("shuffle", encode(Filter::Shuffle { size: 8 })),
            ("deflate", encode(Filter::Deflate { level: 1 })),
            ("unshuffle", stages.unshuffle(8, &chunks).err()),
        ]
    };
    let outcomes = attempt();
    assert_eq!(attempt(), outcomes);
    let refused = outcomes.into_iter().filter_map(|(call, error)| {
        assert!(error?.to_string().contains("self-check"));
        Some(call)
    });
    refused.collect::<Vec<_>>().join(" ")
}

/// Verdicts last for the process, so each case runs the test below again in a child.
pub fn child(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(["--ignored", "--nocapture", "a_broken_kernel_warns_once"]).env(IS_CHILD, "1");
    command
}

/// Runs a [`child`], which must refuse these calls and no others.
#[track_caller]
pub fn assert_refuses(child: &mut Command, refused: &str, warnings: usize) {
    let output = child.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
    assert!(stdout.contains(&format!("refused: [{refused}]")), "{child:?}: {stdout}{stderr}");
    assert_eq!(stderr.matches("failed its self-check").count(), warnings, "{child:?}: {stderr}");
}

#[test]
#[ignore = "needs the simulator"]
fn a_broken_kernel_warns_once_and_is_never_used() {
    if std::env::var_os(IS_CHILD).is_some() {
        return println!("refused: [{}]", refused_calls());
    }
    for (kernel, refused, warnings) in [
        ("nothing", "", 0),
        ("copy", "copy fill", 1),
        ("convert", "narrow widen", 1),
        ("checksum", "fletcher32", 1),
        ("shuffle", "fletcher32 shuffle", 1),
        ("unshuffle", "unshuffle", 1),
        ("deflate", "deflate", 1),
        ("join", "deflate", 1),
        ("compare", "copy fill narrow widen fletcher32 shuffle unshuffle", 4),
    ] {
        let mut child = child(&std::env::current_exe().unwrap());
        assert_refuses(child.env(BROKEN, format!("ncgds_{kernel}")), refused, warnings);
    }
}

//! The committed header is what cbindgen makes of the source.

#[test]
fn the_header_has_not_drifted() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let source = cbindgen::Builder::new().with_config(config).with_src("src/abi/extensions.rs");
    let mut generated = Vec::new();
    source.generate().unwrap().write(&mut generated);
    let (generated, path) = (String::from_utf8(generated).unwrap(), "include/netcdf_gds.h");
    if std::env::var_os("NCGDS_WRITE_HEADER").is_some() {
        std::fs::write(path, &generated).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), generated, "run scripts/generate");
}

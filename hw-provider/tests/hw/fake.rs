//! Builds `fake.c`, once per test so that tests share no state.

use std::{
    ffi::{CStr, c_char},
    fs,
    path::PathBuf,
    process::Command,
    sync::Arc,
};

use urma_hw_provider::{Abi, HwProvider};
use urma_provider_api::*;

pub(crate) struct Fake {
    pub path: PathBuf,
    library: libloading::Library,
    _folder: tempfile::TempDir,
}

impl Fake {
    /// Has the layout of `abi`, and like the drop-in exports the current functions all the same.
    pub(crate) fn new(abi: Abi) -> Self {
        Self::build(abi, &[], "")
    }

    /// With these compiler flags, and without the function `missing`.
    pub(crate) fn build(abi: Abi, flags: &[&str], missing: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        urma_abi::headers(abi)
            .iter()
            .for_each(|header| write(header.name, &header.text));
        let stub = |name| format!("__attribute__((weak)) int {name}(void) {{ return 22; }}\n");
        let names = Abi::Current.functions().filter(|&name| name != missing);
        write("stubs.c", &names.map(stub).collect::<String>());
        write("fake.c", include_str!("fake.c"));
        let mut cc = Command::new("cc");
        cc.args([
            "-shared",
            "-fPIC",
            "-Wall",
            "-Werror",
            "-o",
            "liburma.so.0",
            "fake.c",
            "stubs.c",
        ]);
        assert!(
            cc.args(flags)
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        let path = folder.path().join("liburma.so.0");
        // SAFETY: the library runs no code as it loads.
        let library = unsafe { libloading::Library::new(&path) }.unwrap();
        Self {
            path,
            library,
            _folder: folder,
        }
    }

    pub(crate) fn load(&self) -> Result<HwProvider> {
        HwProvider::load(Some(&self.path))
    }

    /// The calls that the library has noted since the last time.
    pub(crate) fn notes(&self) -> Vec<String> {
        // SAFETY: the function returns the library's writable string, which no other thread is using.
        unsafe {
            let notes = self
                .library
                .get::<extern "C" fn() -> *mut c_char>(b"fake_notes")
                .unwrap()();
            let lines = CStr::from_ptr(notes)
                .to_str()
                .unwrap()
                .lines()
                .map(String::from)
                .collect();
            *notes = 0;
            lines
        }
    }
}

/// An open context with a JFC on a JFCE, and a JFR.
pub(crate) struct Bench {
    pub fake: Fake,
    pub provider: HwProvider,
    pub context: Arc<dyn Ops>,
    pub jfce: JfceHandle,
    pub jfc: JfcHandle,
    pub jfr: JfrHandle,
}

impl Bench {
    pub(crate) fn new() -> Self {
        Self::over(Fake::new(Abi::Current))
    }

    pub(crate) fn over(fake: Fake) -> Self {
        let provider = fake.load().unwrap();
        provider.init(&InitAttr::default()).unwrap();
        let context = provider
            .create_context(&provider.devices().unwrap()[0], 3)
            .unwrap();
        let jfce = context.create_jfce().unwrap().handle;
        let mut cfg = JfcCfg::new(8);
        cfg.jfce = Some(jfce);
        let jfc = context.create_jfc(&cfg).unwrap().handle;
        let jfr = context
            .create_jfr(&JfrCfg::new(jfc, TransMode::Rm, 8))
            .unwrap()
            .handle;
        fake.notes();
        Self {
            fake,
            provider,
            context,
            jfce,
            jfc,
            jfr,
        }
    }

    pub(crate) fn jetty_cfg(&self, mode: TransMode, depth: u32) -> JettyCfg {
        JettyCfg::new(JfsCfg::new(self.jfc, mode, depth), self.jfr)
    }

    /// A jetty, and an import of it.
    pub(crate) fn pair(&self, mode: TransMode, depth: u32) -> (JettyHandle, TargetHandle) {
        let jetty = self
            .context
            .create_jetty(&self.jetty_cfg(mode, depth))
            .unwrap();
        let target = self
            .context
            .import_jetty(&RJetty::new(jetty.id, TargetType::Jetty, mode), None);
        self.fake.notes();
        (jetty.handle, target.unwrap().handle)
    }

    pub(crate) fn post(&self, jetty: JettyHandle, wrs: &[SendWr<'_>]) -> Result<(), ListError> {
        // SAFETY: the fake touches no memory that a request names.
        unsafe { self.context.post_jetty_send_wr(jetty, wrs) }
    }
}

pub(crate) fn send(target: Option<TargetHandle>, user_ctx: u64) -> SendWr<'static> {
    SendWr::new(Op::Send { src: &[] }, target, user_ctx)
}

/// Asserts a failure's status, and a part of its reason.
#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, impl Into<Error>>, status: Status, part: &str) {
    let error: Error = result.err().expect("the call succeeded").into();
    assert!(
        error.status() == status && error.reason().contains(part),
        "{error}"
    );
}

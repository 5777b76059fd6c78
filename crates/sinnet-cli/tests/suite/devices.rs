//! Asking for a GPU that is not there. The tests hide all GPUs, so they pass on any machine.

use crate::Workspace;

#[test]
fn a_missing_gpu_is_bad_input() {
    let workspace = Workspace::with_models();
    let output = workspace
        .command("predict tagger --device cuda")
        .env("CUDA_VISIBLE_DEVICES", "")
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    let causes = ["the NVIDIA driver is missing", "there is no device cuda:0"];
    assert!(causes.iter().any(|cause| message.contains(cause)), "{message}");
    assert_eq!(output.status.code(), Some(2));

    let output = workspace.run("predict tagger --device gpu", b"");
    assert!(String::from_utf8_lossy(&output.stderr).contains("expected cpu, cuda or cuda:N"));
    assert_eq!(workspace.pipe("predict tagger --device cpu", "Oslo"), "Oslo/PROPN\n");
}

#[test]
fn prefer_gpu_falls_back_to_the_cpu() {
    assert!(!sinnet::prefer_gpu(9999) && sinnet::require_gpu(9999).is_err());
    assert!(sinnet::layers::relu(1).to_gpu(9999).is_err());
    assert_eq!(sinnet::layers::relu(1).ops().device(), sinnet::Device::Cpu);
}

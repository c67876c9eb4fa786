# A job for .gitlab-ci.yml, in a checkout of colloq. It fails on a regression (exit code 3) and on
# an inconclusive result (4).
agent-gate:
  image: rust:1.95
  variables:
    HF_HUB_CACHE: $CI_PROJECT_DIR/.cache/models
  cache:
    paths: [.cache/models, target]
  script:
    - apt-get update && apt-get install --yes python3
    - cargo build --release --locked
    - COLLOQ=target/release/colloq examples/shop/run
  artifacts:
    when: always
    paths: [examples/shop/output/gate.html, examples/shop/output/test.db]
    reports:
      junit: examples/shop/output/gate.xml

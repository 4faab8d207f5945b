name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  binaries:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, processor: x86_64 }
          - { runner: ubuntu-24.04-arm, processor: aarch64 }
    runs-on: ${{ matrix.runner }}
    env:
      PROCESSOR: ${{ matrix.processor }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag names this version
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      # It builds against an old glibc, so that the binary runs on old systems too.
      - uses: PyO3/maturin-action@v1
        with:
          manylinux: "2_28"
          rust-toolchain: "1.95"
          args: --release --out dist
      - name: Take the binary out of the wheel
        run: |
          unzip -j dist/*.whl '*/scripts/wheelyard'
          mkdir out
          cp dist/*.whl out/
          tar -czf "out/wheelyard-${GITHUB_REF_NAME#v}-linux-$PROCESSOR.tar.gz" wheelyard
      - uses: actions/upload-artifact@v4
        with:
          name: files-${{ matrix.processor }}
          path: out/

  # The repository's variables REGISTRY and IMAGE say where it goes, as registry.example.org and acme/wheelyard.
  image:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ vars.REGISTRY }}/${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --file docker/Dockerfile --tag "$IMAGE:${GITHUB_REF_NAME#v}" .
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - run: docker push "$IMAGE:${GITHUB_REF_NAME#v}"

  release:
    needs: [binaries, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: files-*
          merge-multiple: true
          path: out
      - run: helm package docker/chart --version "${GITHUB_REF_NAME#v}" --app-version "${GITHUB_REF_NAME#v}" --destination out
      - run: gh release create "$GITHUB_REF_NAME" out/* --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}

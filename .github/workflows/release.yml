name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  checks:
    uses: ./.github/workflows/checks.yml
  wheels:
    uses: ./.github/workflows/wheels.yml
  publish:
    needs: [checks, wheels]
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write # trusted publishing: there is no stored token
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - name: The tag names the version
        run: test -f "dist/satcore-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: pypa/gh-action-pypi-publish@release/v1

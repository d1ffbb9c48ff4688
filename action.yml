name: Set up soft-urma
description: Install the urma command, and set up the SDK for building C and C++ programs against it

inputs:
  abi:
    description: The struct layouts to build and run with, which are current, b081 or 25.12
    default: current
  tarball:
    description: >
      The path of a release tarball to install. Without one, a version tag of this action takes
      that release's tarball, and any other ref builds the command with Cargo.
    default: ""

outputs:
  sdk:
    description: The SDK's folder, with include/ and lib/
    value: ${{ steps.set-up.outputs.sdk }}

runs:
  using: composite
  steps:
    - id: set-up
      shell: sh
      run: '"$GITHUB_ACTION_PATH/.github/set-up.sh"'
      env:
        ABI: ${{ inputs.abi }}
        TARBALL: ${{ inputs.tarball }}
        ACTION_REF: ${{ github.action_ref }}
        ACTION_REPOSITORY: ${{ github.action_repository }}

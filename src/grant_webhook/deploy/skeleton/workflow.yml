# Checks and builds each change. To deploy `main` too, set the repository variables AWS_REGION and AWS_ROLE_ARN.
# The role must be able to deploy, and must trust GitHub's OIDC provider for one subject only:
#   repo:ORG@ORG_ID/REPO@REPO_ID:ref:refs/heads/main    in a repository made since 2026-07-15, or one that opted in
#   repo:ORG/REPO:ref:refs/heads/main                   in any other
# `gh api repos/ORG/REPO --jq '.owner.id, .id'` prints the two ids.
# Run `grant-webhook doctor` yourself after a deploy. It needs an operator's rights, which this role should not have.
name: grant-webhook

on:
  push:
    branches: [main]
  pull_request:

concurrency: grant-webhook-${{ github.ref }}

permissions: {}

jobs:
  # This job installs packages and runs their code, so it has no way to get AWS credentials.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - uses: aws-actions/setup-sam@89ddb14d60e682855e3fea4be85b3c56485de310 # v3
        with:
          use-installer: true
          version: 1.170.0
      - run: pip install -r requirements.txt
      - run: grant-webhook check
      - run: sam build
      - run: tar -czf build.tar.gz .aws-sam/build # An artifact alone would lose the files' modes.
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: build
          path: build.tar.gz
          retention-days: 1

  deploy:
    needs: build
    if: github.event_name == 'push' && vars.AWS_ROLE_ARN != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      id-token: write # To assume the role.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: build
      - run: tar -xzf build.tar.gz .aws-sam/build
      - uses: aws-actions/setup-sam@89ddb14d60e682855e3fea4be85b3c56485de310 # v3
        with:
          use-installer: true
          version: 1.170.0
      - uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - run: sam deploy

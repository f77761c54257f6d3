export CGO_ENABLED := 0

DEVSTACK := bin/devstack
BENCH := bin/bench

SOURCE := mysql

RACE_PACKAGES := ./query/cache $(addprefix ./internal/,batching im stage web)

# These read back whole sites, or repeat on a second kind of server what a shorter test covers.
LONG_TESTS := $(shell printf '%s|' \
	TestTwoShardsActAsOneArchive TestTheReleasedBackupIsUpgradedOnACluster TestSweepsSeeEveryShard \
	TestARestoredArchiveCatchesUpBesideTheFirst TestAnEmbeddedArchiveIsRestoredWithNoStream TestMovingUpKeepsEverything \
	TestAnEmptiedOrOlderClickHouseIsRebuiltFromKafka TestReplayAndASecondSinkFeedOtherDatabases TestOldInstallWithNoStream \
	TestARelayThatMishandlesFilesEndsCompleteAfterResending TestAPurgeThatOvertakesTheBackfillLosesNothing TestDiskFaults \
	TestErasedTextLeavesTheDisk TestTheTablesFollowTheRuleThroughHundredsOfStories/1 TestLog/MySQL_with_GTIDs \
	TestEveryNodeAgreesWithTheModel TestSearchEqualsAScanOfFoldedText TestHugeBodiesGiveShorterPages \
	TestAHoldOutranksRetentionAndErasureThroughARebuild TestEveryWritePathShowsAsWildfireMeantIt \
	TestVerifyRaisesNoAlarmWhileWritesGoOn/mongo TestAuditorSearch/mongo TestFaults/mongo TestPurgeFreesTheDiskUnderLiveChat/mongo \
	TestClearedConversation TestEveryLinkTakesTLS TestLog/MariaDB TestLagClimbsWhileTheSinkIsDown \
	TestTheDashboardHasDataAndAStoppedSinkFiresTheAlert | sed 's/|$$//')

BENCH_FLAGS = $(if $(ONLY),--only $(ONLY)) $(if $(SCALE),--scale $(SCALE)) $(if $(REPEATS),--repeats $(REPEATS)) \
	$(if $(SEED),--seed $(SEED)) $(if $(TEXT),--text '$(TEXT)')

.PHONY: help build dist demo test test-short test-long test-race soak lint generate up down $(DEVSTACK)
.PHONY: bench bench-peers bench-wide bench-report bench-clean $(BENCH)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/wfarchive
	go build -o bin/wfarchive ./cmd/wfarchive

dist: $(DEVSTACK) ## Build release archives into dist/
	$(DEVSTACK) dist

demo: $(DEVSTACK) ## Archive live simulated chat until Ctrl-C; SOURCE=mongo for MongoDB
	@$(DEVSTACK) demo --source $(SOURCE)

test: $(DEVSTACK) ## Run all but the longest tests against fresh local servers
	$(DEVSTACK) exec -- go test -parallel 4 -timeout 30m -skip '$(LONG_TESTS)' ./...

test-long: $(DEVSTACK) ## Run the tests that `make test` leaves out
	$(DEVSTACK) exec -- go test -parallel 4 -timeout 30m -run '$(LONG_TESTS)' ./...

test-short: ## Run the packages whose tests need no server
	go test $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.TestImports}} {{.XTestImports}}{{end}}' ./... | \
		awk '!/internal\/(dev\/testenv|dev\/stack|engine)/ { print $$1 }')

test-race: $(DEVSTACK) ## Run the packages with concurrency under the race detector; needs a C compiler
	$(DEVSTACK) exec -- env CGO_ENABLED=1 go test -race -parallel 6 $(RACE_PACKAGES)

soak: test-long ## Run the fault tests with 1,000 faults, and 100 of the disk; SOURCE=mongo for 200 on MongoDB
	$(DEVSTACK) exec -- go test ./internal/seal -v -stride 1 -seed $$$$
	$(DEVSTACK) exec -- go test ./e2e -run TestFaults/$(SOURCE) -v -timeout 3h -faults $(if $(filter mongo,$(SOURCE)),200,1000)
	$(DEVSTACK) exec -- go test ./e2e -run TestDiskFaults -v -timeout 3h -disk-faults 100
	$(DEVSTACK) exec -- go test ./e2e -run TestPurgeFrees/$(SOURCE) -v -timeout 3h -purge-kills
	$(DEVSTACK) exec -- go test ./e2e -run TestPurgeFrees/$(SOURCE) -v -timeout 3h -purge-rows 1000000
	$(DEVSTACK) exec -- go test ./e2e -run TestBrokenParts -v -timeout 3h -backup-kills 30
	$(DEVSTACK) exec -- go test ./internal/recovery -run CutShort -v -every-step

lint: $(DEVSTACK) ## Run the linters and check formatting
	$(DEVSTACK) lint
	go vet ./...

generate: ## Regenerate the protobuf code
	go generate ./schema/...

up: $(DEVSTACK) ## Start local servers and write their URLs to .stack/env
	@$(DEVSTACK) up

down: $(DEVSTACK) ## Stop them and remove their data
	@$(DEVSTACK) down

bench: $(BENCH) ## Measure every target that needs no peer; takes ONLY, SCALE, REPEATS, SEED and TEXT
	@$(BENCH) own $(BENCH_FLAGS)

bench-peers: $(BENCH) ## Measure beside Debezium, mysql-ch-replicator and the original's loop
	@$(BENCH) peers $(BENCH_FLAGS)

bench-wide: $(BENCH) ## Time each endpoint and command on 100 million timeline rows
	@$(BENCH) wide $(BENCH_FLAGS)

bench-report: $(BENCH) ## Write the latest results into docs/performance.md
	@$(BENCH) report --into docs/performance.md

bench-clean: $(BENCH) ## Remove the data that benchmarks keep between runs
	@$(BENCH) clean

$(DEVSTACK) $(BENCH):
	@go build -o $@ ./cmd/$(@F)

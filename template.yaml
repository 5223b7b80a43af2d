AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31 # Add no AWS::LanguageExtensions: it can refuse the deletion policies below.
Description: grant-webhook. Receives webhooks from funders, verifies them, drops duplicates, and queues them in order.

Metadata:
  AcceptedCheckovFindings:
    CKV_AWS_18: Reads of the buckets are for the account's own CloudTrail to record. Each write has an audit line.
    CKV_AWS_21: Dead letters have no versions, so that discarding or erasing one removes it. The archive has them.
    CKV_AWS_26: CloudWatch cannot publish to a topic under AWS's own key, and an alarm holds no sender's data.
    CKV_AWS_27: Every queue is encrypted, with SQS's own keys, which this check does not count.
    CKV_AWS_95: An access log would bill for each throttled request. Each of the others has an audit line.
    CKV_AWS_115: Reserving concurrency fails in a new account. The route's throttle is the bound.
    CKV_AWS_116: A function's queue takes only failed asynchronous calls, and the next sweep makes up for one.
    CKV_AWS_117: The functions call only AWS's public endpoints, and a VPC would need a paid way to each.
    CKV_AWS_119: DynamoDB encrypts the tables under its own key. Losing a key of the stack's would lose the records.
    CKV_AWS_149: The secret is encrypted under AWS's key, for the same reason.
    CKV_AWS_158: The log is encrypted under AWS's key, for the same reason.
    CKV_AWS_173: The variables hold names and numbers, and no secret.

Parameters:
  AlarmEmail:
    Type: String
    Default: ""
    Description: Where alarms go. Confirm the subscription from that mailbox.
  RetentionDays:
    Type: Number
    Default: 2557
    AllowedValues: [1, 7, 30, 365, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653] # What CloudWatch Logs allows.
    Description: How long the archive is locked and the audit log is kept.
  KeepRecords:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: With false, nothing is locked, and deleting the stack deletes every record.
  ProtectTables:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether DynamoDB refuses to delete the tables. Set it after the first deploy, whose rollback it would block.
  ReplayWindowSeconds:
    Type: Number
    Default: 300
    MinValue: 1
    Description: How far a request's timestamp may be from its arrival.
  DedupeTtlSeconds:
    Type: Number
    Default: 0
    MinValue: 0
    Description: How long an event's id is remembered, and the event listed. 0 means the retention period.
  ReorderWindowSeconds:
    Type: Number
    Default: 5
    MinValue: 0
    MaxValue: 180
    Description: How long an event waits for earlier ones of its resource.
  PublishConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: How many instances publish at once. A new account has ten in all, and the reply needs room.
  RequestsPerSecond:
    Type: Number
    Default: 100
    MinValue: 1
    Description: The throttle on deliveries. Past it, the gateway answers 429.
  BurstRequests:
    Type: Number
    Default: 200
    MinValue: 1
    Description: How many requests the throttle lets through at once.
  HourlyBudgetRequests:
    Type: Number
    Default: 200
    MinValue: 0
    Description: How many unauthenticated requests are kept, for each source and hour.
  HourlyBudgetMegabytes:
    Type: Number
    Default: 20
    MinValue: 0
    Description: How much of them is kept.
  TimeZone:
    Type: String
    Default: UTC
    AllowedPattern: "[A-Za-z0-9_+/-]+"
    Description: Where your organisation is, such as America/New_York. A date in a command, the console or the ledger means that day there.
  GenerateGrantSecret:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether the stack creates the secret of the grant source.
  CreateDashboard:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to create a CloudWatch dashboard, which costs $3 a month after an account's first three.
  DomainName:
    Type: String
    Default: ""
    Description: A domain of your own, so that a funder's URL can outlive the API.
  CertificateArn:
    Type: String
    Default: ""
    Description: An ACM certificate for that domain, in this region.

Rules:
  DomainNeedsCertificate:
    RuleCondition: !Not [!Equals [!Ref DomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref CertificateArn, ""]]
        AssertDescription: DomainName needs a CertificateArn.
  ProtectionNeedsRecords:
    RuleCondition: !Equals [!Ref ProtectTables, "true"]
    Assertions:
      - Assert: !Equals [!Ref KeepRecords, "true"]
        AssertDescription: A stack that keeps no records could not be deleted if its tables were protected.

Conditions:
  Keep: !Equals [!Ref KeepRecords, "true"]
  KeepNothing: !Equals [!Ref KeepRecords, "false"]
  Protect: !Equals [!Ref ProtectTables, "true"]
  InAwsPartition: !Equals [!Ref AWS::Partition, aws]
  HasEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasGrantSecret: !Equals [!Ref GenerateGrantSecret, "true"]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [arm64]
    LoggingConfig:
      LogGroup: !Ref AuditLog
    Environment:
      Variables:
        WEBHOOK_STACK: !Ref AWS::StackName
        WEBHOOK_INBOX_TABLE: !Ref Inbox
        WEBHOOK_MARKS_TABLE: !Ref Marks
        WEBHOOK_BUDGETS_TABLE: !Ref Budgets
        WEBHOOK_NOTICES_TABLE: !Ref Notices
        WEBHOOK_ARCHIVE_BUCKET: !Ref Archive
        WEBHOOK_DEAD_LETTER_BUCKET: !Ref DeadLetterStore
        WEBHOOK_WORK_QUEUE_URL: !Ref WorkQueue
        WEBHOOK_DELIVERIES_QUEUE_URL: !Ref DeliveriesQueue
        WEBHOOK_EVENTS_QUEUE_URL: !Ref EventsQueue
        WEBHOOK_REDRIVE_QUEUE_URL: !Ref RedriveQueue
        WEBHOOK_DEAD_LETTER_QUEUE_URL: !Ref DeadLetterQueue
        WEBHOOK_AUDIT_LOG_GROUP: !Ref AuditLog
        WEBHOOK_RETENTION_DAYS: !Ref RetentionDays
        WEBHOOK_REPLAY_WINDOW_SECONDS: !Ref ReplayWindowSeconds
        WEBHOOK_REORDER_WINDOW_SECONDS: !Ref ReorderWindowSeconds
        WEBHOOK_DEDUPE_TTL_SECONDS: !Ref DedupeTtlSeconds
        WEBHOOK_TIME_ZONE: !Ref TimeZone
        WEBHOOK_HOURLY_BUDGET_REQUESTS: !Ref HourlyBudgetRequests
        WEBHOOK_HOURLY_BUDGET_MEGABYTES: !Ref HourlyBudgetMegabytes
        # Amazon's own five roots load in a twentieth of the time that the full set takes. Only botocore reads this.
        AWS_CA_BUNDLE: !If [InAwsPartition, /var/task/amazon-roots.pem, /var/task/botocore/cacert.pem]
        WEBHOOK_LOCAL_ENDPOINT: "" # `sam local invoke` can set only a variable that is declared.

Resources:
  # API

  Api:
    Type: AWS::Serverless::HttpApi
    Properties:
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref RequestsPerSecond
        ThrottlingBurstLimit: !Ref BurstRequests
      RouteSettings: # The throttle is for each route. These three carry no events, so a flood of them is cut short.
        "GET /webhooks/{source}": { ThrottlingRateLimit: 1, ThrottlingBurstLimit: 10 }
        "HEAD /webhooks/{source}": { ThrottlingRateLimit: 1, ThrottlingBurstLimit: 10 }
        "OPTIONS /webhooks/{source}": { ThrottlingRateLimit: 1, ThrottlingBurstLimit: 10 }

  Domain:
    Type: AWS::ApiGatewayV2::DomainName
    Condition: HasDomain
    Metadata:
      cfn-lint: { config: { ignore_checks: [W1030] } } # The rule above keeps the empty default from here.
    Properties:
      DomainName: !Ref DomainName
      DomainNameConfigurations:
        - CertificateArn: !Ref CertificateArn
          EndpointType: REGIONAL
          SecurityPolicy: TLS_1_2

  DomainMapping:
    Type: AWS::ApiGatewayV2::ApiMapping
    Condition: HasDomain
    Properties:
      ApiId: !Ref Api
      DomainName: !Ref Domain
      Stage: !Ref Api.Stage

  GrantSecret:
    Type: AWS::SecretsManager::Secret
    Condition: HasGrantSecret
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      Name: !Sub ${AWS::StackName}/grant
      GenerateSecretString:
        PasswordLength: 48
        ExcludePunctuation: true

  # Functions. Each has its own role, because the roles that SAM generates reach every queue and stream.

  ReceiveFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: .
      Handler: grant_webhook.lambdas.receive.handler
      MemorySize: 1769 # One whole CPU, which a cold start can use.
      Timeout: 10
      Role: !GetAtt ReceiveRole.Arn
      Events:
        Delivery:
          Type: HttpApi
          Properties: { ApiId: !Ref Api, Method: POST, Path: "/webhooks/{source}" }
        Handshake:
          Type: HttpApi
          Properties: { ApiId: !Ref Api, Method: OPTIONS, Path: "/webhooks/{source}" }
        GetProbe:
          Type: HttpApi
          Properties: { ApiId: !Ref Api, Method: GET, Path: "/webhooks/{source}" }
        HeadProbe:
          Type: HttpApi
          Properties: { ApiId: !Ref Api, Method: HEAD, Path: "/webhooks/{source}" }

  ReceiveRole:
    Type: AWS::IAM::Role
    Properties:
      # A DependsOn that holds only sometimes: whatever writes to a bucket is deleted before the bucket is emptied.
      Description: !If [KeepNothing, !Sub "Deleted before ${EmptyBuckets}.", !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref ReceivePolicy, !Ref LogWriterPolicy]

  ReceivePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Answer senders. Also for a container that runs the ASGI app.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/*
          - { Effect: Allow, Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:BatchGetItem], Resource: !GetAtt Inbox.Arn }
          - { Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Inbox.Arn}/index/by-resource" }
          - { Effect: Allow, Action: [dynamodb:GetItem, dynamodb:PutItem], Resource: !GetAtt Marks.Arn }
          - { Effect: Allow, Action: dynamodb:PutItem, Resource: !GetAtt Notices.Arn }
          - { Effect: Allow, Action: dynamodb:UpdateItem, Resource: !GetAtt Budgets.Arn }
          - { Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt DeadLetterQueue.Arn }
          - { Effect: Allow, Action: s3:PutObject, Resource: !Sub "${DeadLetterStore.Arn}/*" }
          - Effect: Allow # It can add to the archive, and hide nothing that is there.
            Action: s3:PutObject
            Resource: !Sub ${Archive.Arn}/*
            Condition: { "Null": { s3:if-none-match: "false" } }

  DispatchFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: .
      Handler: grant_webhook.lambdas.dispatch.handler
      MemorySize: 256
      Timeout: 240 # A sweep ends before the next begins.
      Role: !GetAtt DispatchRole.Arn
      Events:
        Changes:
          Type: DynamoDB
          Properties:
            Stream: !GetAtt Inbox.StreamArn
            StartingPosition: TRIM_HORIZON
            BatchSize: 100
            MaximumRetryAttempts: 5 # The sweep picks up what is dropped.
            FilterCriteria:
              Filters:
                - Pattern: '{"dynamodb": {"NewImage": {"event_state": {"S": ["pending"]}}}}'
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(5 minutes)

  DispatchRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref LogWriterPolicy]
      Policies:
        - PolicyName: dispatch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: EventSource
                Effect: Allow
                Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator, dynamodb:ListStreams]
                Resource: !GetAtt Inbox.StreamArn
              - { Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Inbox.Arn}/index/by-time" }
              - { Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt WorkQueue.Arn }
              - { Effect: Allow, Action: [sqs:ReceiveMessage, sqs:DeleteMessage], Resource: !GetAtt RedriveQueue.Arn }
              - { Effect: Allow, Action: [dynamodb:GetItem, dynamodb:UpdateItem], Resource: !GetAtt Inbox.Arn }
              - { Effect: Allow, Action: dynamodb:PutItem, Resource: !GetAtt Notices.Arn }

  # CloudFormation puts the old code back when an update fails. `publish` records the order and writes the messages, which
  # old code may not be able to read. So it is updated last, once nothing else can fail.
  PublishFunction:
    Type: AWS::Serverless::Function
    DependsOn:
      - ApiApiGatewayDefaultStage
      - ReceiveFunctionDeliveryPermission
      - ReceiveFunctionHandshakePermission
      - ReceiveFunctionGetProbePermission
      - ReceiveFunctionHeadProbePermission
      - DispatchFunctionChanges
      - DispatchFunctionSweepPermission
      - DeliverFunctionDeliveries
      - MonitorFunctionCheckPermission
      - MonitorFunctionEventInvokeConfig
      - ArchiveNeedsTls
      - DeadLetterStoreNeedsTls
      - AuditorPolicy
      - OperatorPolicy
      - EraserPolicy
      - ConsumerPolicy
      - MonitorAlarm
      - ServerErrorAlarm
      - BacklogAlarm
      - ConsumerAlarm
    Metadata:
      BuildMethod: makefile
      DependsOnIfPresent: # DependsOn cannot name a resource that may be absent, but a reference can.
        - !If [HasDomain, !Ref DomainMapping, ""]
        - !If [HasGrantSecret, !Ref GrantSecret, ""]
        - !If [HasEmail, !Ref AlarmSubscription, ""]
        - !If [HasDashboard, !Ref Dashboard, ""]
    Properties:
      CodeUri: .
      Handler: grant_webhook.lambdas.publish.handler
      MemorySize: 512
      Timeout: 30
      Role: !GetAtt PublishRole.Arn
      Events:
        Work:
          Type: SQS
          Properties:
            Queue: !GetAtt WorkQueue.Arn
            BatchSize: 10
            ScalingConfig: { MaximumConcurrency: !Ref PublishConcurrency }
            FunctionResponseTypes: [ReportBatchItemFailures]

  PublishRole:
    Type: AWS::IAM::Role
    Properties:
      Description: !If [KeepNothing, !Sub "Deleted before ${EmptyBuckets}.", !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref LogWriterPolicy]
      Policies:
        - PolicyName: publish
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: EventSource
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt WorkQueue.Arn
              - { Effect: Allow, Action: sqs:ChangeMessageVisibility, Resource: [!GetAtt WorkQueue.Arn, !GetAtt DeliveriesQueue.Arn] }
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Inbox.Arn
              - { Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Inbox.Arn}/index/by-resource" }
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:GetItem, dynamodb:PutItem]
                Resource: !GetAtt Marks.Arn
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Notices.Arn
              - { Effect: Allow, Action: [s3:GetObject, s3:DeleteObject], Resource: !Sub "${DeadLetterStore.Arn}/staged/*" }
              - { Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Archive.Arn}/*" }
              - Sid: TellMissingFromDenied # Without it, S3 answers 403 for a key that is not there.
                Effect: Allow
                Action: s3:ListBucket
                Resource: [!GetAtt Archive.Arn, !GetAtt DeadLetterStore.Arn]
              - { Effect: Allow, Action: s3:PutObject, Resource: !Sub "${DeadLetterStore.Arn}/authentic/*" }
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${Archive.Arn}/*
                Condition: { "Null": { s3:if-none-match: "false" } }
              - Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt EventsQueue.Arn
                  - !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-events-for-*.fifo
                  - !GetAtt DeliveriesQueue.Arn
                  - !GetAtt DeadLetterQueue.Arn

  DeliverFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: .
      Handler: grant_webhook.lambdas.deliver.handler
      MemorySize: 512
      Timeout: 45
      Role: !GetAtt DeliverRole.Arn
      Events:
        Deliveries:
          Type: SQS
          Properties:
            Queue: !GetAtt DeliveriesQueue.Arn
            BatchSize: 10
            ScalingConfig: { MaximumConcurrency: 2 } # So a destination gets at most two requests at once.
            FunctionResponseTypes: [ReportBatchItemFailures]

  DeliverRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref LogWriterPolicy]
      Policies:
        - PolicyName: deliver
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: EventSource
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt DeliveriesQueue.Arn
              - { Effect: Allow, Action: sqs:ChangeMessageVisibility, Resource: !GetAtt DeliveriesQueue.Arn }
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource: !GetAtt Notices.Arn
              - { Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Archive.Arn}/*" }
              - { Sid: TellMissingFromDenied, Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Archive.Arn }
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}.destinations/*

  MonitorFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: .
      Handler: grant_webhook.lambdas.monitor.handler
      MemorySize: 512
      Timeout: 900
      Role: !GetAtt MonitorRole.Arn
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 600 } # A run ends before the next begins.
      Events:
        Check:
          Type: Schedule
          Properties:
            Schedule: rate(30 minutes)

  MonitorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref LogWriterPolicy]
      Policies:
        - PolicyName: monitor
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - { Effect: Allow, Action: cloudformation:DescribeStacks, Resource: !Ref AWS::StackId }
              - { Effect: Allow, Action: dynamodb:BatchGetItem, Resource: !GetAtt Inbox.Arn }
              - { Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Inbox.Arn}/index/*" }
              - { Effect: Allow, Action: [dynamodb:BatchGetItem, dynamodb:GetItem], Resource: !GetAtt Marks.Arn }
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Notices.Arn
              - { Effect: Allow, Action: s3:ListBucket, Resource: [!GetAtt Archive.Arn, !GetAtt DeadLetterStore.Arn] }
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${Archive.Arn}/*
                  - !Sub ${DeadLetterStore.Arn}/authentic/*
                  - !Sub ${DeadLetterStore.Arn}/unverified/*
              - Effect: Allow # To tell whether each is usable.
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/*
              - { Effect: Allow, Action: sqs:GetQueueAttributes, Resource: !GetAtt RedriveQueue.Arn }
              - { Effect: Allow, Action: [sns:ListSubscriptionsByTopic, sns:Publish], Resource: !Ref AlarmTopic }
              - Effect: Allow # These cannot be narrowed to a resource.
                Action: [cloudwatch:DescribeAlarms, cloudwatch:GetMetricData]
                Resource: "*"

  LogWriterPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Write audit lines.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt AuditLog.Arn }

  # Storage

  Inbox:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      TableName: !Sub ${AWS::StackName}-inbox
      DeletionProtectionEnabled: !If [Protect, true, !Ref AWS::NoValue]
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: event_id, AttributeType: S }
        - { AttributeName: source_key, AttributeType: S }
        - { AttributeName: group_id, AttributeType: S }
        - { AttributeName: place, AttributeType: S }
        - { AttributeName: shelf, AttributeType: S }
        - { AttributeName: shelved_at, AttributeType: S }
      KeySchema: [{ AttributeName: event_id, KeyType: HASH }, { AttributeName: source_key, KeyType: RANGE }]
      GlobalSecondaryIndexes:
        - IndexName: by-resource
          KeySchema: [{ AttributeName: group_id, KeyType: HASH }, { AttributeName: place, KeyType: RANGE }]
          Projection: { ProjectionType: INCLUDE, NonKeyAttributes: [facts, event_state, receipt, late] }
        - IndexName: by-time
          KeySchema: [{ AttributeName: shelf, KeyType: HASH }, { AttributeName: shelved_at, KeyType: RANGE }]
          Projection: { ProjectionType: INCLUDE, NonKeyAttributes: [facts, event_state, receipt, late, group_id] }
      StreamSpecification: { StreamViewType: NEW_IMAGE }
      TimeToLiveSpecification: { AttributeName: expires_at, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
      Tags: # The buckets' names are generated. This is how `restore` finds them again.
        - { Key: Archive, Value: !Ref Archive }
        - { Key: DeadLetterStore, Value: !Ref DeadLetterStore }

  Marks:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      TableName: !Sub ${AWS::StackName}-marks
      DeletionProtectionEnabled: !If [Protect, true, !Ref AWS::NoValue]
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{ AttributeName: resource_key, AttributeType: S }]
      KeySchema: [{ AttributeName: resource_key, KeyType: HASH }]
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }

  Notices:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      TableName: !Sub ${AWS::StackName}-notices
      DeletionProtectionEnabled: !If [Protect, true, !Ref AWS::NoValue]
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: record_type, AttributeType: S }
        - { AttributeName: record_key, AttributeType: S }
      KeySchema: [{ AttributeName: record_type, KeyType: HASH }, { AttributeName: record_key, KeyType: RANGE }]
      TimeToLiveSpecification: { AttributeName: expires_at, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }

  Budgets: # A table apart, so that nothing unverified writes to the inbox.
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{ AttributeName: source_hour, AttributeType: S }]
      KeySchema: [{ AttributeName: source_hour, KeyType: HASH }]
      TimeToLiveSpecification: { AttributeName: expires_at, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }

  Archive:
    Type: AWS::S3::Bucket
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      VersioningConfiguration: { Status: Enabled }
      ObjectLockEnabled: !If [Keep, true, !Ref AWS::NoValue]
      ObjectLockConfiguration: !If
        - Keep
        - ObjectLockEnabled: Enabled
          Rule: # COMPLIANCE would bind the root user too, and make an erasure impossible.
            DefaultRetention: { Mode: GOVERNANCE, Days: !Ref RetentionDays }
        - !Ref AWS::NoValue
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ ServerSideEncryptionByDefault: { SSEAlgorithm: AES256 } }]
      PublicAccessBlockConfiguration:
        { BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true }

  DeadLetterStore:
    Type: AWS::S3::Bucket
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      LifecycleConfiguration:
        Rules:
          - { Status: Enabled, Prefix: unverified/, ExpirationInDays: 30 }
          - { Status: Enabled, Prefix: sealed/, ExpirationInDays: 30 }
          - { Status: Enabled, Prefix: staged/, ExpirationInDays: 365 } # Only a batch that got no 2xx is left there.
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ ServerSideEncryptionByDefault: { SSEAlgorithm: AES256 } }]
      PublicAccessBlockConfiguration:
        { BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true }

  ArchiveNeedsTls:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      Bucket: !Ref Archive
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Archive.Arn, !Sub "${Archive.Arn}/*"]
            Condition: { Bool: { aws:SecureTransport: "false" } }

  DeadLetterStoreNeedsTls:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      Bucket: !Ref DeadLetterStore
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt DeadLetterStore.Arn, !Sub "${DeadLetterStore.Arn}/*"]
            Condition: { Bool: { aws:SecureTransport: "false" } }

  AuditLog:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      LogGroupName: !Sub /${AWS::StackName}/audit
      RetentionInDays: !Ref RetentionDays

  # Queues

  WorkQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Sub ${AWS::StackName}-work.fifo
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      DelaySeconds: 0 # `publish` hides a message that must wait, so the others need not.
      VisibilityTimeout: 180 # Six times publish's timeout, and under the five minutes in which SQS absorbs a resend.
      MessageRetentionPeriod: 3600 # The inbox is the record. The sweep dispatches again what lapses here.
      SqsManagedSseEnabled: true

  DeliveriesQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Sub ${AWS::StackName}-deliveries.fifo
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: 270 # Six times deliver's timeout, since Lambda may start a throttled batch late.
      MessageRetentionPeriod: 1209600 # The notices table is the record of what is owed.
      SqsManagedSseEnabled: true

  EventsQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      QueueName: !Sub ${AWS::StackName}-events.fifo
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 180 # Six times a consumer's timeout of 30 s, as Lambda advises.
      RedrivePolicy: { deadLetterTargetArn: !GetAtt RedriveQueue.Arn, maxReceiveCount: 10 }
      SqsManagedSseEnabled: true

  DoctorQueue: # `grant-webhook doctor` reads its own test events here.
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Sub ${AWS::StackName}-events-for-_doctor.fifo
      FifoQueue: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 3600
      SqsManagedSseEnabled: true

  RedriveQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      QueueName: !Sub ${AWS::StackName}-events-redrive.fifo
      FifoQueue: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: !If [Keep, RetainExceptOnCreate, Delete]
    UpdateReplacePolicy: !If [Keep, Retain, Delete]
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-letters
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  # IAM policies for people and consumers

  AuditorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read every record. Change nothing, and see no secret.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: cloudformation:DescribeStacks, Resource: !Ref AWS::StackId }
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query]
            Resource: [!GetAtt Inbox.Arn, !Sub "${Inbox.Arn}/index/*", !GetAtt Marks.Arn, !GetAtt Notices.Arn]
          - { Effect: Allow, Action: s3:ListBucket, Resource: [!GetAtt Archive.Arn, !GetAtt DeadLetterStore.Arn] }
          - { Effect: Allow, Action: s3:ListBucketVersions, Resource: !GetAtt Archive.Arn }
          - { Effect: Allow, Action: s3:GetObjectVersion, Resource: !Sub "${Archive.Arn}/*" }
          - Effect: Allow # Not sealed/, which holds credentials.
            Action: s3:GetObject
            Resource:
              - !Sub ${Archive.Arn}/*
              - !Sub ${DeadLetterStore.Arn}/authentic/*
              - !Sub ${DeadLetterStore.Arn}/unverified/*
              - !Sub ${DeadLetterStore.Arn}/staged/*
          - { Effect: Allow, Action: sns:ListSubscriptionsByTopic, Resource: !Ref AlarmTopic }
          - Effect: Allow # IAM is asked about a log group under two forms of its ARN.
            Action: logs:FilterLogEvents
            Resource:
              - !GetAtt AuditLog.Arn
              - !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${AuditLog}
          - Effect: Allow
            Action: sqs:GetQueueAttributes
            Resource: !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-events*
          - Effect: Allow # These cannot be narrowed to a resource.
            Action: [cloudwatch:DescribeAlarms, cloudwatch:GetMetricData, cloudwatch:ListMetrics]
            Resource: "*"

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: With the auditor's policy, replay events and dead letters, and set secrets.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: [dynamodb:PutItem, dynamodb:UpdateItem], Resource: !GetAtt Inbox.Arn }
          - { Effect: Allow, Action: dynamodb:PutItem, Resource: !GetAtt Marks.Arn }
          - { Effect: Allow, Action: [dynamodb:PutItem, dynamodb:DeleteItem], Resource: !GetAtt Notices.Arn }
          - { Effect: Allow, Action: dynamodb:UpdateItem, Resource: !GetAtt Budgets.Arn }
          - Effect: Allow # It can add to the archive, and hide nothing that is there.
            Action: s3:PutObject
            Resource: !Sub ${Archive.Arn}/*
            Condition: { "Null": { s3:if-none-match: "false" } }
          - { Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:DeleteObject], Resource: !Sub "${DeadLetterStore.Arn}/*" }
          - { Effect: Allow, Action: sqs:SendMessage, Resource: [!GetAtt DeadLetterQueue.Arn, !GetAtt DeliveriesQueue.Arn] }
          - { Effect: Allow, Action: sqs:ChangeMessageVisibility, Resource: !GetAtt DeliveriesQueue.Arn }
          - { Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt AuditLog.Arn }
          - Effect: Allow
            Action: [secretsmanager:CreateSecret, secretsmanager:GetSecretValue, secretsmanager:PutSecretValue]
            Resource:
              - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/*
              - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}.destinations/*
          - { Effect: Allow, Action: sns:Subscribe, Resource: !Ref AlarmTopic, Condition: { StringEquals: { sns:Protocol: email } } }
          - { Sid: DoctorQueue, Effect: Allow, Action: [sqs:ReceiveMessage, sqs:DeleteMessage], Resource: !GetAtt DoctorQueue.Arn }
          - Sid: DoctorKey
            Effect: Allow
            Action: secretsmanager:DeleteSecret
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/_doctor-*
          - Sid: DoctorFindsQueues
            Effect: Allow
            Action: sqs:GetQueueAttributes
            Resource: !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-*
          - { Sid: DoctorReadsLock, Effect: Allow, Action: s3:GetBucketObjectLockConfiguration, Resource: !GetAtt Archive.Arn }
          - { Sid: DoctorReadsLimits, Effect: Allow, Action: lambda:GetAccountSettings, Resource: "*" }
          - Sid: DoctorFiresAlarm
            Effect: Allow
            Action: cloudwatch:SetAlarmState
            Resource: !Sub arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:${AWS::StackName}/backlog

  EraserPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: With the auditor's and the operator's policies, erase content from the locked archive.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:BypassGovernanceRetention, s3:DeleteObjectVersion, s3:PutObject]
            Resource: !Sub ${Archive.Arn}/*
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
            Resource: !GetAtt DeadLetterQueue.Arn

  ConsumerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read the events queue, and the payloads that are too large for it.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
            Resource: !GetAtt EventsQueue.Arn
          # Any source's, one with its own queue too. But a key holds its payload's hash, and this cannot list keys.
          - { Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Archive.Arn}/payloads/*" }

  # Alarms

  AlarmTopic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Sub ${AWS::StackName}-alarms # Fixed, so that the alarms of other stacks can use it.

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !Ref AlarmTopic
      Protocol: email
      Endpoint: !Ref AlarmEmail

  MonitorAlarm: # The monitor mails about everything that these alarms do not.
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/monitor-stopped
      AlarmDescription: >-
        The monitor has not finished a run in two hours, so no mail tells of missing events.
        Run `grant-webhook status` to see what it would report, and look for its error in the audit log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref MonitorFunction }]
      Statistic: Minimum
      # Where data is missing, CloudWatch looks a few periods further back. Short periods keep that to minutes.
      Period: 300
      EvaluationPeriods: 24
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      AlarmActions: [!Ref AlarmTopic]
      InsufficientDataActions: [!Ref AlarmTopic] # Not on creation: an alarm is born in this state.

  ServerErrorAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/server-errors
      AlarmDescription: >-
        Senders are getting 503 or a gateway error. Run `grant-webhook status`, and look at AWS Health and
        Lambda's throttles. Once it is over, run `dead-letters replay` for senders that do not retry.
      Metrics:
        - Id: unexpected
          Expression: errors - FILL(never_set, 0) # A source that still awaits its first secret is no emergency.
          ReturnData: true
        - Id: errors
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric: { Namespace: AWS/ApiGateway, MetricName: 5xx, Dimensions: [{ Name: ApiId, Value: !Ref Api }] }
        - Id: never_set
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: GrantWebhook
              MetricName: secret_never_set
              Dimensions: [{ Name: stack, Value: !Ref AWS::StackName }]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  BacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/backlog
      AlarmDescription: >-
        Events have been pending for over 15 minutes, or the sweep has stopped running. They are safe.
        Run `grant-webhook events list --state pending`, then `audit EVENT_ID` to see which call fails.
      Metrics:
        - Id: oldest
          # The metric is sent, and billed, only while something is overdue. Unfilled, its last value would be used again.
          Expression: FILL(overdue, 0)
          ReturnData: true
        - Id: overdue
          ReturnData: false
          MetricStat:
            Period: 2100 # Over the monitor's interval, since it is the monitor that reports a sweep that has stopped.
            Stat: Maximum
            Metric:
              Namespace: GrantWebhook
              MetricName: oldest_pending_seconds
              Dimensions: [{ Name: stack, Value: !Ref AWS::StackName }]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ConsumerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/consumer-behind
      AlarmDescription: >-
        A message has waited a day on the events queue, which forgets it after 14. Start or mend the consumer.
        `grant-webhook events replay --since DATE` sends again what has lapsed.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{ Name: QueueName, Value: !GetAtt EventsQueue.QueueName }]
      Statistic: Maximum
      Period: 900
      ComparisonOperator: GreaterThanThreshold
      Threshold: 86400
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"start": "-P7D", "widgets": [
          {"type": "metric", "width": 24, "height": 7, "properties": {
            "title": "Deliveries by source and outcome", "region": "${AWS::Region}", "stacked": true, "period": 3600,
            "metrics": [[{"id": "decisions", "expression":
              "SEARCH('{GrantWebhook,stack,source,outcome} MetricName=\"decisions\" stack=\"${AWS::StackName}\"', 'Sum')"}]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Reply time (ms)", "region": "${AWS::Region}",
            "metrics": [["AWS/ApiGateway", "Latency", "ApiId", "${Api}", {"stat": "p50"}], ["...", {"stat": "p99"}]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Gateway errors", "region": "${AWS::Region}", "stat": "Sum",
            "metrics": [["AWS/ApiGateway", "4xx", "ApiId", "${Api}"], ["AWS/ApiGateway", "5xx", "ApiId", "${Api}"]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Oldest waiting (s)", "region": "${AWS::Region}", "stat": "Maximum",
            "metrics": [["GrantWebhook", "oldest_pending_seconds", "stack", "${AWS::StackName}"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${EventsQueue.QueueName}"]]}}
        ]}

  # Only in a stack that keeps nothing: CloudFormation deletes a bucket only when it is empty.

  EmptyBuckets:
    Type: AWS::CloudFormation::CustomResource
    Condition: KeepNothing
    Properties:
      ServiceToken: !GetAtt EmptyBucketsFunction.Arn
      Buckets: [!Ref Archive, !Ref DeadLetterStore]

  EmptyBucketsFunction:
    Type: AWS::Serverless::Function
    Condition: KeepNothing
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: .
      Handler: grant_webhook.lambdas.empty_buckets.handler
      MemorySize: 256
      Timeout: 900
      Role: !GetAtt EmptyBucketsRole.Arn

  EmptyBucketsRole:
    Type: AWS::IAM::Role
    Condition: KeepNothing
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref LogWriterPolicy]
      Policies:
        - PolicyName: empty-buckets
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - { Effect: Allow, Action: cloudformation:DescribeStacks, Resource: !Ref AWS::StackId }
              - { Effect: Allow, Action: s3:ListBucketVersions, Resource: [!GetAtt Archive.Arn, !GetAtt DeadLetterStore.Arn] }
              - Effect: Allow
                Action: s3:DeleteObjectVersion
                Resource: [!Sub "${Archive.Arn}/*", !Sub "${DeadLetterStore.Arn}/*"]

Outputs:
  WebhookUrl:
    Description: Give this to the funder. Another source's URL ends in its own name.
    Value: !If
      - HasDomain
      - !Sub https://${DomainName}/webhooks/grant
      - !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/grant
  ReadGrantSecret:
    Description: Prints the generated secret that the funder signs with. After a rotation, it prints a JSON list of keys.
    Value: !Sub aws secretsmanager get-secret-value --region ${AWS::Region} --secret-id ${AWS::StackName}/grant --query SecretString --output text
  EventsQueueUrl:
    Description: Your consumer reads this.
    Value: !Ref EventsQueue
  EventsQueueArn: { Value: !GetAtt EventsQueue.Arn }
  DeadLetterQueueUrl: { Value: !Ref DeadLetterQueue }
  RedriveQueueUrl: { Value: !Ref RedriveQueue }
  DomainTarget:
    Condition: HasDomain
    Description: Point a CNAME for your domain here.
    Value: !GetAtt Domain.RegionalDomainName
  AuditorPolicyArn: { Value: !Ref AuditorPolicy }
  OperatorPolicyArn: { Value: !Ref OperatorPolicy }
  EraserPolicyArn: { Value: !Ref EraserPolicy }
  ConsumerPolicyArn: { Value: !Ref ConsumerPolicy }
  ReceivePolicyArn: { Value: !Ref ReceivePolicy }
  AlarmTopicArn: { Value: !Ref AlarmTopic }
  ApiId: { Value: !Ref Api }
  ReceiveFunctionName: { Value: !Ref ReceiveFunction }
  BurstRequests: { Value: !Sub "${BurstRequests}" }

  # The commands and the ASGI app read their settings from the rest.
  Stack: { Value: !Ref AWS::StackName }
  InboxTable: { Value: !Ref Inbox }
  MarksTable: { Value: !Ref Marks }
  BudgetsTable: { Value: !Ref Budgets }
  NoticesTable: { Value: !Ref Notices }
  ArchiveBucket: { Value: !Ref Archive }
  DeadLetterBucket: { Value: !Ref DeadLetterStore }
  WorkQueueUrl: { Value: !Ref WorkQueue }
  DeliveriesQueueUrl: { Value: !Ref DeliveriesQueue }
  AuditLogGroup: { Value: !Ref AuditLog }
  RetentionDays: { Value: !Sub "${RetentionDays}" }
  ReplayWindowSeconds: { Value: !Sub "${ReplayWindowSeconds}" }
  ReorderWindowSeconds: { Value: !Sub "${ReorderWindowSeconds}" }
  KeepRecords: { Value: !Ref KeepRecords }
  TimeZone: { Value: !Ref TimeZone }
  DedupeTtlSeconds: { Value: !Sub "${DedupeTtlSeconds}" }
  HourlyBudgetRequests: { Value: !Sub "${HourlyBudgetRequests}" }
  HourlyBudgetMegabytes: { Value: !Sub "${HourlyBudgetMegabytes}" }
